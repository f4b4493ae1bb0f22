package sqltext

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

	// constant is the text of a lone literal or placeholder.
	constant string
}

var opaque = Operand{Opaque: true}

func (o *Operand) add(other Operand) {
	o.Opaque = o.Opaque || other.Opaque
	o.Columns, o.Routines = append(o.Columns, other.Columns...), append(o.Routines, other.Routines...)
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
)

// conversions is what the first reading of a text leaves for the second.
type conversions struct {
	// mayConvert is set if there may be any to find.
	mayConvert bool
	// derivedAt has the places of the items in FROM whose columns are not those of a table. With anyDerived, any
	// name may be such a column or a variable. fromFunction is set if an item is a function.
	derivedAt                []int
	anyDerived, fromFunction bool
}

// noteName is told every name in a query.
func (a *analyzer) noteName(name string, called bool) {
	switch {
	case a.family == SQLite && called:
		a.mayConvert = a.mayConvert || sqliteTimeValues[Lower(name)] != nil
	case a.family != PostgreSQL:
	case called && fillingFunctions[name]:
		a.volatile(bypass.TextAsTime)
	case isTemporal(Name{Name: name}), name == "json_value", name == "json_query", tableFunctions[name], recordFunctions[name]:
		a.mayConvert = true
	}
}

func (a *analyzer) noteDerived() {
	if a.family == PostgreSQL {
		a.derivedAt = append(a.derivedAt, a.place)
	}
}

func isTemporal(t Name) bool {
	return (t.Schema == "" || t.Schema == "pg_catalog") && temporalTypes[strings.TrimPrefix(t.Name, "_")]
}

// addConversion merges c into the statement's.
func (a *analyzer) addConversion(c Conversion) {
	if isTemporal(c.Type) {
		c.Type = Name{}
	}
	list := a.st.Conversions
	switch i := slices.IndexFunc(list, func(old Conversion) bool { return old.Type == c.Type }); {
	case c.Opaque && c.Type == Name{}, i < 0 && len(list) == maxList:
		a.volatile(bypass.TextAsTime)
	case i >= 0:
		list[i].add(c.Operand)
	case c.Opaque || len(c.Columns)+len(c.Routines) > 0:
		a.st.Conversions = append(a.st.Conversions, c)
	}
}

// converter reads a query a second time, as expressions.
type converter struct {
	*analyzer
	scope scope
	depth int
	// typing is set inside a list of columns that text is parsed into, and typesNext before one.
	typing, typesNext bool
}

// scope is a part of a query that can name no column of the rest.
type scope struct {
	depth   int
	derives bool
	found   []Conversion
}

func (a *analyzer) readConversions() {
	if !a.mayConvert || a.st.Volatile != "" || a.st.Kind != Read {
		return
	}
	a.start(NewLexer(a.st.Text, a.st.Syntax))
	r := converter{analyzer: a}
	for r.tok.Kind != End {
		r.item()
		r.advance()
	}
	r.place++
	r.endScope()
}

// passDerived counts the derived items before the cursor towards the current scope.
func (r *converter) passDerived() {
	for len(r.derivedAt) > 0 && r.derivedAt[0] < r.place {
		r.derivedAt, r.scope.derives = r.derivedAt[1:], true
	}
}

func (r *converter) endScope() {
	r.passDerived()
	for _, c := range r.scope.found {
		c.Opaque = c.Opaque || len(c.Columns) > 0 && (r.scope.derives || r.anyDerived || r.procedural)
		r.addConversion(c)
	}
}

func (r *converter) convert(to Name, o Operand) {
	r.scope.found = append(r.scope.found, Conversion{to, o})
}

// list reads what is between a pair of parentheses or brackets.
func (r *converter) list() (items []Operand) {
	r.passDerived()
	isItem := len(r.derivedAt) > 0 && r.derivedAt[0] == r.place && r.prev != "lateral"
	apart := r.depth == r.scope.depth && r.next.is("select", "with") && (isItem || r.prev == "as" || r.prev == "materialized")
	r.advance()
	if r.depth++; r.depth > maxDepth {
		r.fail()
	}
	r.passDerived()
	outer, typing := r.scope, r.typing
	r.typing, r.typesNext = typing || r.typesNext, false
	if apart {
		r.scope = scope{depth: r.depth}
	}
	for more := true; more; more = r.accept(",") {
		items = append(items, r.item())
	}
	r.advance()
	r.typing = typing
	if r.depth--; apart {
		r.endScope()
		r.scope = outer
	}
	return items
}

// item reads up to a comma or the end of the list. Arithmetic gives no text, whatever its operands are.
func (r *converter) item(stops ...string) Operand {
	var (
		last      Operand
		terms     int
		operators []string
		other     bool
	)
	for r.tok.Kind != End && !r.tok.is(",", ")", "]") && !r.tok.is(stops...) {
		switch {
		case terms == len(operators)+1 && r.tok.is("+", "-", "*", "/"):
			operators = append(operators, r.tok.word)
			r.advance()
		case terms == len(operators)+1 && r.tok.is("at") && r.next.is("time") && r.afterNext().Is("zone"):
			operators = append(operators, "timezone")
			for range 3 {
				r.advance()
			}
		case r.tok.word == "returning" && r.family == PostgreSQL:
			r.advance()
			other, last = true, r.cast(opaque)
		default:
			var known bool
			last, known = r.primary()
			last, other = r.suffixes(last), other || !known
			terms++
		}
	}
	switch {
	case other || terms != len(operators)+1:
		return opaque
	case terms > 1:
		return Operand{Routines: operators}
	}
	return last
}

// primary reads an operand, or else one token, for which it reports false.
func (r *converter) primary() (o Operand, known bool) {
	t := r.tok
	switch {
	case t.Kind == Param && r.code:
		o = Operand{Columns: []string{t.Text}}
	case t.Kind == String && r.prev == ")":
		o = opaque // varchar(3) 'nowhere'
	case t.Kind == String, t.Kind == Number, t.Kind == Param, t.word == "null":
		o = Operand{constant: t.Text}
	case t.word == "(", t.word == "[":
		alone := !r.operand
		if items := r.list(); alone && (len(items) == 1 || t.word == "[") {
			return anyOf(items), true
		}
		return opaque, true
	case t.word == "cast" && r.next.word == "(":
		return r.castCall(), true
	case t.mayName() && t.word != "by":
		return r.named(), true
	default:
		r.advance()
		return opaque, false
	}
	r.advance()
	return o, true
}

func anyOf(items []Operand) Operand {
	if len(items) == 1 {
		return items[0]
	}
	var all Operand
	for _, o := range items {
		all.add(o)
	}
	return all
}

// named reads a column, a call, or a literal that has its type before it.
func (r *converter) named() Operand {
	c := r.chain()
	name := c.name()
	if r.typing {
		r.convert(name, opaque) // Any name here may be a type.
	}
	switch {
	case r.tok.Kind == String && r.family == PostgreSQL:
		r.advance()
		return Operand{}
	case r.tok.word == "(" && r.family == SQLite:
		return r.sqliteCall(Lower(name.Name), r.list())
	case r.tok.word == "(":
		r.typesNext = r.typesNext || tableFunctions[name.Name]
		args := r.list()
		r.typesNext = recordFunctions[name.Name]
		return r.postgresCall(name, args)
	case r.family == SQLite, c.star:
		return opaque // a column of any declared type can hold text
	case c.n > 1 && r.fromFunction && isTemporal(Name{Name: name.Name}):
		r.convert(Name{}, opaque) // f.date means date(f)
	}
	return Operand{Columns: []string{name.Name}}
}

func (r *converter) postgresCall(name Name, args []Operand) Operand {
	switch {
	case isTemporal(name) && len(args) == 1:
		r.convert(name, args[0])
	case name.Schema != "" && name.Schema != "pg_catalog":
		return opaque
	case choosingFunctions[name.Name]:
		o := Operand{Routines: []string{name.Name}}
		o.add(anyOf(args))
		return o
	case !isTemporal(name) && !temporalFunctions[name.Name]:
		return opaque
	}
	return Operand{Routines: []string{name.Name}}
}

func (r *converter) sqliteCall(name string, args []Operand) Operand {
	places := sqliteTimeValues[name]
	for _, i := range places {
		// After any text but a number, this modifier gives NULL.
		numeric := len(places) == 1 && i+1 < len(args) && equalFold(args[i+1].constant, "'unixepoch'")
		if i < len(args) && args[i].Opaque && !numeric {
			r.volatile(bypass.TextAsTime)
		}
	}
	return Operand{Opaque: places == nil || name == "strftime"}
}

// suffixes reads the casts, subscripts and fields after an operand.
func (r *converter) suffixes(o Operand) Operand {
	for r.family == PostgreSQL {
		switch {
		case r.accept("::"):
			o = r.cast(o)
		case r.tok.word == "[" && r.prev != "array":
			r.list()
			o = opaque
		case r.accept("."):
			if r.atName() && isTemporal(Name{Name: r.tok.Ident(r.st.Syntax)}) {
				r.convert(Name{}, opaque) // (x).date means date(x)
			}
			r.advance()
			o = opaque
		default:
			return o
		}
	}
	return o
}

// castCall reads CAST(operand AS type).
func (r *converter) castCall() Operand {
	r.advance()
	r.advance()
	if r.depth++; r.depth > maxDepth {
		r.fail()
	}
	o := r.item("as")
	r.accept("as")
	if r.family == PostgreSQL {
		o = r.cast(o)
	} else {
		o = Operand{Opaque: !r.tok.is("int", "integer", "real", "numeric") || r.next.word != ")"}
	}
	r.item()
	r.advance()
	r.depth--
	return o
}

// cast reads the type that o is cast to.
func (r *converter) cast(o Operand) Operand {
	if !r.atName() {
		return opaque
	}
	c := r.chain()
	to := c.name()
	for more := true; more; {
		switch {
		case r.tok.is("(", "["):
			r.list()
		case r.tok.is("with", "without") && r.next.is("time"):
			r.advance()
			r.acceptAll("time", "zone")
			r.operand = true
		default:
			more = r.accept("varying", "precision")
		}
	}
	r.convert(to, o)
	if to == (Name{Name: "text"}) && o.constant != "" {
		return o
	}
	return Operand{Opaque: !isTemporal(to)}
}
