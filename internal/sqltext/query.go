package sqltext

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// mode is the part of a query that a frame has reached.
type mode uint8

const (
	inExpression mode = iota
	inList            // a select list or SET list, which FROM may follow
	inFrom
	inGroupBy
	inWith
	inTarget  // after the table of an UPDATE, DELETE or MERGE
	inInsert  // after the table of an INSERT
	inColumns // a list of columns, perhaps with types
)

// frame is the state of a statement, or of one pair of parentheses or brackets in it.
type frame struct {
	mode mode
	// fresh is set until the first token has been read, and mayWrite if that may start a write.
	fresh, mayWrite bool
	// wantsTable is set where an item of a FROM clause comes next; isItem if the whole frame is one.
	wantsTable, isItem bool
	// isPrefix is set if an operand follows the frame, as in DISTINCT ON (a) b.
	isPrefix bool
	// converts is set for the arguments of MySQL's CONVERT.
	converts bool
	// missing is the number of further arguments without which the function reads the clock.
	missing int
	// cases counts the open CASE expressions, and joins the joins that still lack their condition.
	cases, joins int

	// writes is what MySQL may do to each table of the FROM clause.
	writes Op
	// inserts is the table of an INSERT or MERGE.
	inserts Name
	merges  bool

	with
	// scope is the number of common table expressions defined outside the frame.
	scope int
}

// query reads a query or a write, up to the end of the statement or one of stops.
func (a *analyzer) query(stops ...string) { a.scan(frame{mode: inList, mayWrite: true}, stops) }

// expression is query without writes. PL/pgSQL lets FROM follow any expression.
func (a *analyzer) expression(stops ...string) { a.scan(frame{mode: inList}, stops) }

func (a *analyzer) scan(first frame, stops []string) {
	a.frames, a.ctes = emptied(a.frames), emptied(a.ctes)
	a.prev, a.operand = "", false
	a.push(first)
	for !a.atEnd() && (len(a.frames) > 1 || !a.stopsAt(stops)) {
		a.step()
	}
	if len(a.frames) > 1 {
		a.fail()
	}
}

func (a *analyzer) stopsAt(stops []string) bool {
	if a.tok.word == ")" {
		return true
	}
	// A word that is not reserved is a name where an operand is due.
	return a.top.cases == 0 && a.tok.is(stops...) && a.prev != "." && a.prev != "as" &&
		(a.operand || a.tok.class&reserved != 0 || a.tok.Kind != Word || a.family == PostgreSQL)
}

// step reads at least one token.
func (a *analyzer) step() {
	fresh := a.top.fresh
	a.top.fresh = false
	switch a.tok.Kind {
	case Word:
		a.word(fresh)
	case Quoted:
		a.name()
	case String:
		if a.family == SQLite && (a.top.wantsTable || a.wantsCTE() || a.prev == "in" || a.next.word == ".") {
			a.name()
			return
		}
		a.literal()
		a.advance()
	case Punct:
		a.punct()
	case Operator:
		a.operator()
	case Variable:
		a.variable()
		a.advance()
	default:
		a.advance()
	}
}

func (a *analyzer) push(f frame) {
	if len(a.frames) > maxDepth {
		a.fail()
		return
	}
	f.fresh, f.scope = true, len(a.ctes)
	a.frames = append(a.frames, f)
	a.top = &a.frames[len(a.frames)-1]
}

// open moves past an opening parenthesis, into f.
func (a *analyzer) open(f frame) {
	f.isItem, a.top.wantsTable = a.top.wantsTable, false
	function := f.isItem && f.mode != inFrom
	if function || f.isItem && a.next.is("select", "with", "values", "table") || f.mode == inColumns && a.top.mode == inFrom {
		a.noteDerived()
		a.fromFunction = a.fromFunction || function
	}
	a.advance()
	a.push(f)
}

func (a *analyzer) close() {
	f := a.top
	if len(a.frames) == 1 {
		a.fail()
		return
	}
	if f.missing > 1 || f.missing == 1 && (!a.operand || a.prev == "*") {
		a.volatile(bypass.Clock)
	}
	a.advance()
	a.operand, a.afterItem = !f.isPrefix, f.isItem
	isBody := f.mayWrite
	a.ctes = shortened(a.ctes, f.scope)
	a.frames = shortened(a.frames, len(a.frames)-1)
	a.top = &a.frames[len(a.frames)-1]
	if isBody {
		a.endCTE()
	}
}

func (a *analyzer) punct() {
	f := a.top
	switch a.tok.word {
	case "(":
		a.open(a.parenthesis())
	case "[":
		a.open(frame{})
	case ")", "]":
		a.close()
	case ",":
		f.wantsTable = f.mode == inFrom
		f.missing = max(f.missing-1, 0)
		a.advance()
		if f.converts {
			a.prev = "as" // a type follows
		}
	default:
		a.advance()
	}
}

// parenthesis returns the frame for a parenthesis that is not a call's.
func (a *analyzer) parenthesis() frame {
	switch f := a.top; {
	case f.wantsTable:
		return frame{mode: inFrom, wantsTable: true, writes: f.writes}
	case f.mode == inWith && (a.prev == "as" || a.prev == "materialized"):
		a.beginCTE()
		return frame{mayWrite: true}
	case f.mode == inWith:
		f.mode = inExpression
	case f.mode == inFrom && a.prev == "as", a.prev == "columns":
		return frame{mode: inColumns}
	case f.mode == inGroupBy && a.prev == "sets":
		return frame{mode: inGroupBy}
	}
	return frame{converts: a.prev == "convert"}
}

func (a *analyzer) operator() {
	symbol := a.tok.word
	star := symbol == "*" && !a.operand
	switch {
	case symbol == "{":
		a.fail() // an ODBC escape
	case symbol == "::":
		a.mayConvert = a.mayConvert || a.family == PostgreSQL
	case a.family != PostgreSQL, star, symbol[0] == ':', symbol == "=>":
	case symbol == "!=":
		a.addOperator("<>")
	case symbol[len(symbol)-1] == '@' && a.next.Kind == Word && a.next.glued && !a.code:
		a.namedArgument()
	default:
		a.addOperator(symbol)
	}
	a.advance()
	a.operand = star
}

// namedArgument reads an operator that ends in @ before a word. pgx may put a placeholder for the two, so the
// word does not count as a keyword, and the rest of the operator counts as one too.
func (a *analyzer) namedArgument() {
	symbol := a.tok.word
	if a.afterNext().Text != "(" {
		a.volatile(a.next.volatile)
		a.next = item{Token: a.next.Token}
	}
	if len(symbol) > 1 {
		a.addOperator(strings.Replace(symbol[:len(symbol)-1], "!=", "<>", 1))
	}
	a.addOperator(symbol)
}

// qualifiedOperator reads PostgreSQL's OPERATOR(schema.symbol). The schema need not be on the search path.
func (a *analyzer) qualifiedOperator() {
	a.advance()
	a.open(frame{isPrefix: true})
	if !a.atName() {
		return
	}
	c := a.chain()
	symbol := a.tok.word
	if c.star {
		symbol = "*"
	}
	if schema := c.name().Name; schema != "pg_catalog" {
		a.add(&a.calls, Name{schema, strings.Replace(symbol, "!=", "<>", 1)})
	} else if c.star {
		a.addOperator(symbol)
	}
}

func (a *analyzer) variable() {
	name, system := strings.CutPrefix(a.tok.Text, "@@")
	if !system {
		a.volatile(bypass.UserVariable)
		return
	}
	a.volatile(bypass.SystemVariable)
	if containsFold(name, "warning_count") || containsFold(name, "error_count") {
		a.effects |= Recalls
	}
}

// literal checks a string for the clock.
func (a *analyzer) literal() {
	if a.family == MySQL || a.st.Volatile != "" {
		return
	}
	text := a.tok.Text
	value := text[1 : len(text)-1]
	switch {
	case a.family == PostgreSQL:
		value = postgresValue(text, a.st.Syntax)
	case lower(text[0]) == 'x':
		// SQLite's date functions read a blob as text.
		blob, _ := hex.DecodeString(cut(value[1:], maxKeyword)) // the server refuses a malformed one
		value = string(blob)
	}
	if Clock(value, a.family) {
		a.volatile(bypass.Clock)
	}
}

// with is the state of a WITH clause.
type with struct {
	recursive bool
	// defined is set once a common table expression has ended.
	defined bool
	// cte is the name of the one being read.
	cte string
	// tablesBefore is the number of tables seen before the clause.
	tablesBefore int
}

func (a *analyzer) beginWith() {
	f := a.top
	f.mode, f.wantsTable, f.writes = inWith, false, 0
	f.with = with{recursive: a.family == SQLite, tablesBefore: len(a.tables.list)}
	a.advance()
	if a.tok.word == "recursive" && !a.next.is("as", "(") {
		f.recursive, a.anyDerived = true, true
		a.advance()
	}
	a.prev, a.operand = "with", false
}

func (a *analyzer) wantsCTE() bool {
	return a.top.mode == inWith && (a.prev == "with" || a.prev == "," && a.top.defined)
}

// beginCTE puts a recursive expression in scope for its own body, and for the bodies before it.
func (a *analyzer) beginCTE() {
	if f := a.top; f.recursive {
		name := Name{Name: f.cte}
		if !slices.ContainsFunc(a.st.Targets, func(t Target) bool { return t.Name == name }) {
			a.tables.dropSince(f.tablesBefore, name)
		}
		a.defineCTE()
	}
}

func (a *analyzer) endCTE() {
	if a.top.defined = true; !a.top.recursive {
		a.defineCTE()
	}
}

func (a *analyzer) defineCTE() {
	if len(a.ctes) == maxList {
		a.fail()
		return
	}
	a.ctes = append(a.ctes, a.top.cte)
}

// isDerived reports whether a name in FROM stands for rows that the statement or its trigger supplies.
func (a *analyzer) isDerived(name Name) bool {
	switch {
	case name.Schema != "":
		return false
	case a.family == PostgreSQL:
		return slices.Contains(a.ctes, name.Name) || a.code && (name.Name == "new" || name.Name == "old")
	}
	return slices.ContainsFunc(a.ctes, func(cte string) bool { return strings.EqualFold(cte, name.Name) })
}
