package sql

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// Text that is stored or built may be the word "now", and reads the clock when it is taken for a date. This file
// finds where a query may do that. It knows a few forms of operand, and takes all others for such text.

// Conversion stands for all of a query's casts to one type.
type Conversion struct {
	// Type is zero for the built-in dates and times. Any other matters only if one of those is a part of it.
	Type Name
	Operand
}

// Operand says what must hold for an expression not to be unseen text. Literals and arguments are seen: see Clock.
type Operand struct {
	// Opaque is set if nothing would prove it.
	Opaque bool
	// Columns must be dates or times. Each is a column of one of the Tables, or else a routine's parameter.
	Columns []string
	// Routines must mean what the built-in functions and operators of those names do.
	Routines []string

	// constant is set for a lone literal or placeholder.
	constant bool
}

var opaque = Operand{Opaque: true}

// add makes o stand for either of two expressions.
func (o *Operand) add(other Operand) {
	o.Opaque = o.Opaque || other.Opaque
	o.Columns = append(o.Columns, other.Columns...)
	o.Routines = append(o.Routines, other.Routines...)
	o.constant = false
}

func appendNew(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

var (
	temporalTypes = setOf(`date time timetz timestamp timestamptz daterange tsrange tstzrange datemultirange
		tsmultirange tstzmultirange`)
	// temporalFunctions return no text, and choosingFunctions return one of their arguments.
	temporalFunctions = setOf(`date_add date_bin date_subtract date_trunc generate_series make_date make_time
		make_timestamp make_timestamptz timezone to_date to_timestamp`)
	choosingFunctions = setOf("coalesce greatest least max min nullif")
	// These parse text into columns. Their types are listed inside the call, after it, or not at all.
	tableFunctions   = setOf("json_table xmltable")
	recordFunctions  = setOf("json_to_record json_to_recordset jsonb_to_record jsonb_to_recordset")
	fillingFunctions = setOf("json_populate_record json_populate_recordset jsonb_populate_record jsonb_populate_recordset")

	// sqliteTimeValues has the places of the time values among a function's arguments.
	sqliteTimeValues = map[string][]int{
		"date": {0}, "time": {0}, "datetime": {0}, "julianday": {0}, "unixepoch": {0}, "strftime": {1}, "timediff": {0, 1},
	}

	// valueCasts has the casts under which a Value stays one.
	valueCasts = map[string]Cast{
		"smallint": ToInteger, "int": ToInteger, "integer": ToInteger, "bigint": ToInteger,
		"int2": ToInteger, "int4": ToInteger, "int8": ToInteger,
		"uuid": ToUUID, "text": ToText, "varchar": ToText,
	}
)

func isTemporal(t Name) bool {
	return (t.Schema == "" || t.Schema == "pg_catalog") && temporalTypes[strings.TrimPrefix(t.Name, "_")]
}

// conversions holds the casts that have been found. They are judged at the end of the text, since FROM follows
// the select list whose names it explains.
type conversions struct {
	scope scope
	// closed has the casts of the scopes that have ended.
	closed []Conversion
	// anyDerived is set if any name may be a column of something other than a table.
	anyDerived bool
	// fromFunction is set if an entry of FROM is a function, and typeAsField if a qualified name is also a type's.
	// With both, f.date may mean date(f).
	fromFunction, typeAsField bool
}

// A scope is a part of a query that can name no column of the rest.
type scope struct {
	// depth counts the blocks around its own.
	depth int
	// derives is set if some of its columns are not those of a table, so that the catalog cannot give their types.
	derives bool
	found   []Conversion
}

// tracksConversions reports whether casts can still matter.
func (p *parser) tracksConversions() bool {
	return p.family != MySQL && p.st.Kind == Read && p.st.Volatile == bypass.None
}

// sourceOf says what would prove that an expression is not unseen text.
func (p *parser) sourceOf(e *expr) Operand {
	switch {
	case !p.tracksConversions():
		return opaque
	case e.source != nil:
		return *e.source
	case e.form == valueForm:
		return Operand{constant: true}
	case e.form == columnForm && p.family == PostgreSQL:
		// On SQLite, a column of any declared type can hold text.
		return Operand{Columns: []string{e.column.Name}}
	}
	return opaque
}

// mergeSource adds an expression to the source of the n that stand before it in a list.
func (p *parser) mergeSource(all Operand, e *expr, n int) Operand {
	if n == 0 {
		return p.sourceOf(e)
	}
	if !all.Opaque {
		all.add(p.sourceOf(e))
	}
	return all
}

// convert records a cast.
func (p *parser) convert(to Name, o Operand) {
	harmless := !o.Opaque && len(o.Columns)+len(o.Routines) == 0
	if !harmless && p.tracksConversions() {
		p.scope.found = append(p.scope.found, Conversion{to, o})
	}
}

// mayBeType is told of every name in an expression, since any name in a typing block may be a type.
func (p *parser) mayBeType(name Name) {
	if p.block.typing {
		p.convert(name, opaque)
	}
}

// mayCallType is told the last part of every qualified column.
func (p *parser) mayCallType(name string) {
	p.typeAsField = p.typeAsField || p.family == PostgreSQL && isTemporal(Name{Name: name})
}

// separateQuery reads a parenthesis that may hold a query which can name no column of the one around it.
func (p *parser) separateQuery(b block) {
	if p.depth != p.scope.depth+1 || !p.next.is("select", "with") {
		p.list(b)
		return
	}
	outer := p.scope
	p.scope = scope{depth: p.depth}
	p.list(b)
	p.closeScope()
	p.scope = outer
}

func (p *parser) closeScope() {
	for _, c := range p.scope.found {
		c.Opaque = c.Opaque || len(c.Columns) > 0 && p.scope.derives
		p.closed = append(p.closed, c)
	}
}

// finishConversions gives the Statement its Conversions.
func (p *parser) finishConversions() {
	p.closeScope()
	if p.fromFunction && p.typeAsField {
		p.volatile(bypass.TextAsTime)
	}
	mayBeVariables := p.anyDerived || p.procedural
	for _, c := range p.closed {
		c.Opaque = c.Opaque || len(c.Columns) > 0 && mayBeVariables
		p.addConversion(c)
	}
}

// addConversion merges c into the Statement's.
func (p *parser) addConversion(c Conversion) {
	if isTemporal(c.Type) {
		c.Type = Name{}
	}
	list := p.st.Conversions
	i := slices.IndexFunc(list, func(old Conversion) bool { return old.Type == c.Type })
	switch {
	case c.Opaque && c.Type == Name{}, i < 0 && len(list) == maxList:
		p.volatile(bypass.TextAsTime)
	case i >= 0:
		list[i].add(c.Operand)
	default:
		p.st.Conversions = append(p.st.Conversions, c)
	}
}

// postgresCall records a call that is a cast, and returns the source of the call's result, or nil.
func (p *parser) postgresCall(name Name, args *list) *Operand {
	if fillingFunctions[name.Name] {
		p.volatile(bypass.TextAsTime)
	}
	// The entry of FROM that the call is in undoes this, after its list of columns.
	p.block.typing = p.block.typing || recordFunctions[name.Name]

	var result Operand
	switch {
	case isTemporal(name) && args.count == 1:
		p.convert(name, args.source)
	case name.Schema != "" && name.Schema != "pg_catalog":
		return nil
	case choosingFunctions[name.Name]:
		result = args.source
	case !isTemporal(name) && !temporalFunctions[name.Name]:
		return nil
	}
	result.add(Operand{Routines: []string{name.Name}})
	return new(result)
}

// sqliteCall is postgresCall for SQLite, whose date functions all take text.
func (p *parser) sqliteCall(function string, args []expr) *Operand {
	places := sqliteTimeValues[function]
	for _, i := range places {
		// After any text but a number, this modifier gives NULL.
		numeric := len(places) == 1 && i+1 < len(args) && equalFold(args[i+1].value.Text, "unixepoch")
		if i < len(args) && !numeric && p.sourceOf(&args[i]).Opaque {
			p.convert(Name{}, opaque)
		}
	}
	if places == nil || function == "strftime" {
		return nil
	}
	return &Operand{}
}

// castCall reads the parenthesis of CAST(operand AS type).
func (p *parser) castCall() expr {
	outer := p.open(block{})
	operand := p.expression()
	p.accept("as")
	var result expr
	switch {
	case p.family == PostgreSQL:
		result.source = p.cast(operand).source
	case p.tok.is("int", "integer", "real", "numeric") && p.next.word == ")":
		result.source = &Operand{}
		p.advance()
	case p.atLabel():
		p.typeName()
	}
	p.close(outer)
	return result
}

// cast reads the type that e is cast to on PostgreSQL, and returns the result.
func (p *parser) cast(e expr) expr {
	if !p.atName() {
		return expr{}
	}
	start, unquoted := p.position, p.tok.Kind == Word
	to := p.typeName()
	p.typeModifiers()
	source := p.sourceOf(&e)
	p.convert(to, source)

	var result expr
	if isTemporal(to) {
		result.source = &Operand{}
	} else if to == (Name{Name: "text"}) && source.constant {
		result.source = &Operand{constant: true}
	}
	class := valueCasts[to.Name]
	if e.form != valueForm || e.value.Cast != NoCast || class == NoCast || !unquoted {
		return result
	}
	e.value.Cast = class
	switch length := p.position - start; {
	case length == 1:
		result.form, result.value = valueForm, e.value
		if result.source == nil {
			result.source = &opaque
		}
	case length == 3 && p.prev.word == "]": // The tokens are the name and two brackets.
		result.form, result.items = arrayForm, []expr{e}
	}
	return result
}

// typeModifiers reads the words and brackets that can follow the name of one of PostgreSQL's types.
func (p *parser) typeModifiers() {
	for {
		switch {
		case p.tok.is("(", "["):
			p.list(block{})
		case p.tok.is("with", "without") && p.next.word == "time":
			p.advance()
			p.acceptAll("time", "zone")
			p.afterOperand = true
		case p.tok.is("varying", "precision"):
			p.advance()
		default:
			return
		}
	}
}
