package sql

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// selectList reads SELECT and the list after it.
func (p *parser) selectList() {
	b := &p.block
	expected := p.atBlockStart() || b.clause == inSetOperation || b.clause == inInsert
	outermost := p.depth == 1 && p.atBlockStart()
	b.sel, b.mayHaveFrom, b.writes = &Select{}, true, 0
	if !expected || len(p.query.Selects) == maxSelects {
		p.notUnderstood()
	}
	if p.understood && !p.writing {
		p.query.Selects = append(p.query.Selects, b.sel)
	}
	p.enter(InSelectList)
	p.advance()

	plain := outermost
	for more := true; more; more = p.comma() {
		e, alias := p.labelled()
		plain = plain && p.understood && (e.form == columnForm || e.form == starForm || e.form == valueForm)
		if plain {
			p.outputs = append(p.outputs, Output{e.column, alias})
		}
	}
	if plain {
		p.query.Outputs = copyOut(p.outputs)
	}
}

// atNthValueEnd reports whether the FROM at the cursor is that of NTH_VALUE(a, n) FROM FIRST OVER w.
func (p *parser) atNthValueEnd() bool {
	if p.family != MySQL || p.prev.word != ")" || !p.next.is("first", "last") {
		return false
	}
	lexer := p.lexer
	after := lexer.Next()
	treatsNulls := after.Is("respect") || after.Is("ignore")
	return after.Is("over") || treatsNulls && lexer.Next().Is("nulls")
}

func (p *parser) where() {
	p.enter(inOther)
	p.advance()
	conditions := p.expression().conditions
	switch {
	case p.block.sel != nil:
		p.block.sel.Where = conditions
	case p.depth == 1:
		p.matchBefore(conditions)
	}
}

// groupBy reads GROUP BY or HAVING.
func (p *parser) groupBy() {
	p.regrouped()
	p.enter(inOther)
	if p.accept("group") {
		p.enter(inGroupBy)
	}
	p.advance()
	p.labelledList()
}

func (p *parser) regrouped() {
	if p.block.sel != nil {
		p.block.sel.Regrouped = true
	} else {
		p.notUnderstood()
	}
}

func (p *parser) orderBy() {
	p.enter(inOther)
	p.advance()
	p.accept("by")
	p.enter(InOrderBy)
	leading := p.depth == 1
	for more := true; more; more = p.comma() {
		e, _ := p.arithmetic()
		p.accept("asc", "desc")
		key := SortKey{Name: e.column.Name, Position: int(e.value.Int)}
		leading = leading && key != SortKey{} && p.atExpressionEnd() && len(p.query.OrderBy) < maxList
		if leading {
			p.query.OrderBy = append(p.query.OrderBy, key)
		}
		p.expression()
	}
}

// limit reads LIMIT, OFFSET or FETCH.
func (p *parser) limit() {
	p.query.Limited = true
	p.nestedLimit = p.nestedLimit || p.depth > 1
	isOffset := p.tok.word == "offset"
	p.enter(inOther)
	p.advance()
	count := p.expression()
	plain := count.form == valueForm
	if p.comma() {
		// In LIMIT m, n the first number is the offset.
		isOffset = true
		second := p.expression()
		plain = plain && second.form == valueForm
	}
	switch {
	case p.block.sel == nil:
		// A limit only narrows the rows that a write changes.
	case !plain:
		p.notUnderstood()
	case isOffset:
		p.block.sel.Offset = new(count.value)
	}
}

// setOperation reads UNION, EXCEPT or INTERSECT.
func (p *parser) setOperation() {
	p.regrouped()
	p.enter(inSetOperation)
	p.advance()
	p.accept("all", "distinct")
	if p.tok.word != "select" {
		p.notUnderstood()
	}
}

// tableQuery reads TABLE t, which is short for SELECT * FROM t.
func (p *parser) tableQuery() {
	p.block.writes = 0
	p.from()
}

// forClause reads FOR and the word after it.
func (p *parser) forClause() {
	afterValue := p.prev.word == "value" && p.family == MySQL
	p.advance()
	switch {
	case afterValue && p.tok.word != "update":
		p.volatile(bypass.Sequence)
	case p.tok.is("update", "share"), p.tok.is("no", "key") && p.family == PostgreSQL:
		p.volatile(bypass.LockingRead)
		p.enter(inOther)
		p.acceptAll("no", "key", "update")
	case p.tok.is("system_time"):
		p.volatile(bypass.SystemVersioned)
	case p.tok.is("portion") && p.next.is("of"):
		p.fail() // It splits rows, and so inserts as well.
	default:
		// This may be an index hint: FOR JOIN, FOR ORDER BY or FOR GROUP BY.
		p.accept("join", "order", "group")
	}
}

// into reads the INTO of a SELECT, or of RETURNING in a procedural block.
func (p *parser) into() {
	if p.procedural {
		// PL/pgSQL takes INTO out from anywhere in a statement, so the clause that it interrupts goes on after it.
		p.advance()
	} else {
		p.otherClause()
	}
	switch {
	case p.family == MySQL && p.next.Kind == String && p.tok.is("outfile", "dumpfile"):
		p.raise(Harmless)
	case p.family == MySQL && !p.code:
		p.raise(Harmless)
		p.variables()
	case p.family == MySQL, p.procedural:
		p.accept("strict")
		p.variables()
	default:
		p.intoTable()
	}
}

// intoTable reads what follows an INTO that creates a table.
func (p *parser) intoTable() {
	p.accept("local", "global")
	temporary := p.tok.is("temp", "temporary") && (p.next.mayName() || p.next.word == "table")
	if !temporary {
		p.raise(Unknown)
		return
	}
	p.advance()
	p.accept("table")
	p.effects |= Temporary
	p.firesEvents()
	p.raise(Harmless)
}

// with reads WITH and its first common table expression.
func (p *parser) with() {
	b := &p.block
	p.enter(inWith)
	p.advance()
	b.writes = 0
	b.recursive, b.tablesBefore = p.family == SQLite, len(p.tables.list)
	if p.tok.word == "recursive" && !p.next.is("as", "(") {
		b.recursive = true
		p.anyDerived = true
		p.advance()
	}
	p.cte()
}

// atNextCTE tells the comma between two common table expressions from one in PostgreSQL's SEARCH or CYCLE.
func (p *parser) atNextCTE() bool {
	after := p.afterNext()
	return after.Is("as") || after.Text == "("
}

func (p *parser) nextCTE() {
	p.advance()
	p.cte()
}

// cte reads one common table expression.
func (p *parser) cte() {
	if !p.atName() || len(p.ctes) == maxList {
		p.fail()
		return
	}
	name := Name{Name: p.label().parts[0]}
	p.columnDefinitions()
	p.acceptAll("as", "not", "materialized")
	if p.tok.word != "(" {
		p.fail()
		return
	}
	if !p.block.recursive {
		p.separateQuery(block{mayWrite: true})
		p.ctes = append(p.ctes, name.Name)
		return
	}
	// The name is in scope for its own body, and for the bodies before it, which took it for a table.
	if !slices.ContainsFunc(p.st.Targets, func(t Target) bool { return t.Name == name }) {
		p.tables.dropSince(p.block.tablesBefore, name)
	}
	p.ctes = append(p.ctes, name.Name)
	p.separateQuery(block{mayWrite: true})
}

// isDerived reports whether a name in FROM stands for rows that the statement or its trigger supplies.
func (p *parser) isDerived(name Name) bool {
	switch {
	case name.Schema != "":
		return false
	case p.family == PostgreSQL:
		triggerRow := p.code && (name.Name == "new" || name.Name == "old")
		return triggerRow || slices.Contains(p.ctes, name.Name)
	}
	return slices.ContainsFunc(p.ctes, func(cte string) bool { return strings.EqualFold(cte, name.Name) })
}
