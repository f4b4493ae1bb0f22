package sqltext

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// chain is a dotted name such as schema.table.column.
type chain struct {
	parts [6]string
	n     int
	// star is set if it ends in .*
	star bool
}

// name returns the last part, with its qualifier.
func (c *chain) name() Name {
	if c.n < 2 {
		return Name{Name: c.parts[0]}
	}
	return Name{c.parts[c.n-2], c.parts[c.n-1]}
}

func (a *analyzer) atName() bool {
	k := a.tok.Kind
	return k == Word || k == Quoted || k == String && a.family == SQLite && a.tok.Text[0] == '\''
}

// chain reads the dotted name at the cursor. Any keyword can be a part of it.
func (a *analyzer) chain() (c chain) {
	for {
		if a.tok.Kind == Word && a.tok.word != "" && a.family == PostgreSQL {
			c.parts[c.n] = a.tok.word
		} else {
			c.parts[c.n] = a.tok.Ident(a.st.Syntax)
		}
		c.n++
		if c.n > 1 || a.next.word == "." {
			a.tok.word, a.tok.class = "", 0
		}
		a.advance()
		if a.tok.word != "." || a.next.word == "." {
			return c
		}
		a.advance()
		if !a.atName() {
			c.star = a.accept("*")
			a.operand = c.star
			return c
		}
		if c.n == len(c.parts) {
			a.fail()
			return c
		}
	}
}

func (a *analyzer) addNames(c *chain) {
	a.add(&a.names, Name{Name: c.parts[0]})
	for i := 1; i < c.n; i++ {
		a.add(&a.names, Name{c.parts[i-1], c.parts[i]})
	}
}

// name reads a name in a query, and decides from its neighbours what it names.
func (a *analyzer) name() {
	if !a.atName() {
		a.fail()
		return
	}
	f, prev := a.top, a.prev
	wantsCTE, label := a.wantsCTE(), a.atLabel()
	notCall := a.next.word == "(" && a.isSyntax()
	if a.family == SQLite && a.tok.Text[0] == '"' && a.next.word != "." && prev != "." && !f.wantsTable {
		a.literal()
	}
	c := a.chain()
	a.st.TimeOfDay = a.st.TimeOfDay || makesTimeOfDay(c.name().Name, a.family)
	parenthesis := a.tok.word == "("
	a.noteName(c.name().Name, parenthesis)
	switch {
	case wantsCTE, label:
		if wantsCTE {
			f.cte = c.parts[0]
		} else if a.family == PostgreSQL && (prev == "::" || f.mode != inList && f.mode != inFrom) {
			a.addNames(&c) // a user's type may run a cast function or a domain's check
		}
		if a.prev, a.operand = "", true; parenthesis {
			a.open(frame{mode: inColumns})
		}
	case parenthesis && notCall:
		if f.wantsTable {
			a.open(frame{})
		}
	case parenthesis:
		if a.family == SQLite && (f.wantsTable || prev == "in") {
			a.addNames(&c) // a virtual table takes arguments
		}
		a.call(c.name())
	case f.wantsTable:
		a.table(&c)
		a.afterItem = true
	case prev == "in" && a.family == SQLite:
		a.table(&c)
	default:
		a.column(&c, prev)
	}
}

// atLabel reports whether the name at the cursor is an alias, a type or a sampling method.
func (a *analyzer) atLabel() bool {
	switch a.prev {
	case "::":
		return true
	case "as":
		return a.top.mode != inWith
	case "ordinality", "tablesample":
		return a.top.mode == inFrom && a.tok.class&reserved == 0 && a.tok.class&leads == 0
	}
	return a.tok.word == "" && (a.afterItem || a.top.mode == inColumns && a.operand && a.prev == "")
}

// isSyntax reports whether the word at the cursor, which a parenthesis follows, is something other than a call.
func (a *analyzer) isSyntax() bool {
	t, f := &a.tok, a.top
	switch t.word {
	case "cast":
		return a.family != MySQL || a.next.glued // with a space, MySQL looks for a stored function
	case "sql_buffer_result", "sql_no_cache":
		return a.prev == "select" || a.prev == "distinct"
	case "json_table":
		return f.wantsTable
	case "operator":
		return false // only in FROM; elsewhere qualifiedOperator has read it
	case "first", "next":
		return a.prev == "fetch"
	case "cube", "rollup":
		return f.mode == inGroupBy && slices.Contains([]string{"by", ",", "(", "all", "distinct"}, a.prev)
	case "materialized":
		return f.mode == inWith
	case "insert":
		return f.merges && f.cases == 0 && a.prev == "then"
	case "second":
		return a.operand || a.prev == "to"
	case "value":
		return a.operand || a.family == MySQL && f.inserts.Name != ""
	}
	return t.class&syntax != 0 || t.class&infix != 0 && a.operand
}

func (a *analyzer) call(name Name) {
	a.add(&a.calls, name)
	if a.family == MySQL && (equalFold(name.Name, "found_rows") || equalFold(name.Name, "row_count")) {
		a.effects |= Recalls
	}
	a.open(frame{missing: clockBelow(name.Name, a.family)})
}

func (a *analyzer) table(c *chain) {
	f, name := a.top, c.name()
	a.addNames(c)
	certain := !a.isDerived(name)
	if certain {
		a.add(&a.tables, name)
	} else {
		a.noteDerived()
	}
	if f.writes != 0 {
		a.addTarget(Target{name, f.writes, certain})
	}
	f.wantsTable = false
	a.prev, a.operand = "", true
}

// rowValue stands as the qualifier of f in (expression).f, which may call a function just as t.f may.
const rowValue = "()"

func (a *analyzer) column(c *chain, prev string) {
	a.addNames(c)
	switch last := c.parts[c.n-1]; a.family {
	case PostgreSQL:
		if prev == "." {
			a.add(&a.names, Name{rowValue, c.parts[0]})
		}
		switch last {
		case "xmin", "xmax", "cmin", "cmax", "ctid":
			a.volatile(bypass.SystemColumn)
		}
	case MySQL:
		if c.n > 1 && (equalFold(last, "nextval") || equalFold(last, "currval")) {
			a.volatile(bypass.Sequence)
		}
	}
}
