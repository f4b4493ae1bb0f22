package sql

import "strings"

// writeRule is clauseRule for the verbs of writing.
func (p *parser) writeRule() func(*parser) {
	b, verb := &p.block, p.tok.word
	afterConflict := p.prev.word == "do" || p.prev.word == "key" && p.family == MySQL
	if p.procedural && p.family == PostgreSQL {
		// PL/pgSQL's INTO can stand between DO and UPDATE, so only the UPDATE of a locking clause is ruled out.
		afterConflict = !p.prev.is("for", "key")
	}
	mayBeFunction := p.next.word == "(" && verb != "update" && verb != "delete"
	switch {
	case p.atBlockStart() && b.mayWrite, b.clause == inWith:
		// PostgreSQL's SEARCH and CYCLE end in a name that may look like any keyword, as in USING path, so after
		// WITH every verb counts.
		return (*parser).write
	case verb == "update" && afterConflict && b.inserts.Name != "":
		return (*parser).conflictUpdate
	case p.next.word == "into" && !p.procedural, p.tok.class&reserved != 0 && !mayBeFunction:
		// A write starts where none is expected, so something before it has been misread.
		return (*parser).fail
	}
	return nil
}

// write reads the head of an INSERT, REPLACE, UPDATE, DELETE or MERGE. The rest is made of clauses.
func (p *parser) write() {
	b, verb := &p.block, p.tok.word
	p.understood = p.understood && p.position == 0
	p.enter(inTarget)
	p.advance()
	replaces := p.modifiers(verb)
	switch verb {
	case "insert":
		p.insert(Insert | replaces)
	case "replace":
		p.insert(Insert | Delete)
	case "merge":
		p.expect("into")
		b.merges = true
		b.inserts = p.aliasedTarget(Insert | Update | Delete)
	case "update":
		if p.family == MySQL {
			p.mutate(p.writeEach(Update), Update)
		} else {
			p.aliasedTarget(Update | replaces)
		}
	case "delete":
		p.deleteFrom()
	}
}

// modifiers reads the words between a verb and its table. It returns Delete for SQLite's OR REPLACE.
func (p *parser) modifiers(verb string) (replaces Op) {
	for {
		isMySQL := p.family == MySQL && p.tok.is("low_priority", "high_priority", "delayed", "ignore")
		isQuick := p.family == MySQL && verb == "delete" && p.tok.is("quick")
		isSQLite := p.family == SQLite && p.accept("or")
		if !isMySQL && !isQuick && !isSQLite {
			return replaces
		}
		switch {
		case p.tok.is("delayed"):
			p.st.Delayed = true
		case p.tok.is("replace"):
			replaces = Delete
		case p.tok.is("rollback"):
			p.tx = TxUnclear
		}
		p.understood = p.understood && verb == "insert" && p.tok.is("ignore")
		p.advance()
	}
}

// mutate starts the Mutation.
func (p *parser) mutate(table Source, ops Op) {
	p.written = table
	p.mutation = Mutation{Table: table.Table, Ops: ops}
	p.understood = p.understood && table.Table.Name != ""
}

// aliasedTarget reads the one table that a statement writes, with its alias.
func (p *parser) aliasedTarget(ops Op) Name {
	name := p.target(ops)
	p.mutate(Source{Table: name, Alias: p.alias(name)}, ops)
	return name
}

// target reads the name of a table that is written.
func (p *parser) target(ops Op) Name {
	if p.tok.word == "only" {
		p.understood = false
		p.advance()
	}
	if !p.atTable() {
		p.fail()
		return Name{}
	}
	p.understood = p.understood && p.tok.Kind != String
	c := p.chain()
	return p.writes(&c, ops)
}

// writes records a table that is written.
func (p *parser) writes(c *chain, ops Op) Name {
	name := c.name()
	p.addNames(c)
	p.addName(&p.tables, name)
	p.addTarget(Target{name, ops, true})
	p.understood = p.understood && c.n <= 2 && p.tok.word != "*"
	if p.family == PostgreSQL {
		if name.Name == "pg_settings" {
			p.sets(Settings | Naming) // To update it is to run SET.
		}
		p.accept("*")
	}
	p.prev.asName()
	p.afterOperand = true
	return name
}

func (p *parser) deleteFrom() {
	if p.family != MySQL {
		p.expect("from")
		p.aliasedTarget(Delete)
		return
	}
	// A DELETE from several tables first lists aliases, and then the tables behind them.
	tablesAfter := "from"
	if p.accept("from") && p.atTable() {
		c := p.chain()
		if !c.star && !p.tok.is(",", "using") {
			p.block.mayReturn = true
			name := p.writes(&c, Delete)
			p.mutate(Source{Table: name, Alias: p.alias(name)}, Delete)
			return
		}
		tablesAfter = "using"
	}
	p.understood = false
	if !p.skipPast(tablesAfter) {
		p.fail()
	}
	p.writeEach(Delete)
}

// writeEach reads the first of a list of tables, any of which MySQL may write.
func (p *parser) writeEach(ops Op) Source {
	if !p.atTable() && p.tok.word != "(" {
		p.fail()
	}
	if !p.explaining {
		p.raise(Write)
	}
	p.enter(InFrom)
	p.block.writes = ops
	return p.source()
}

// matchBefore gives the Mutation the conditions of the write's WHERE. Those of an upsert only narrow its update.
func (p *parser) matchBefore(conditions []Condition) {
	m := &p.mutation
	for _, c := range conditions {
		if m.Ops&Insert == 0 && c.Values != nil && p.written.MayOwn(c.Column) {
			m.Before = append(m.Before, Match{c.Column.Name, c.Values})
		}
	}
}

// set reads the SET of an UPDATE.
func (p *parser) set() {
	p.block.mayHaveFrom, p.block.writes = true, 0
	p.enter(inOther)
	p.advance()
	p.assignments()
}

func (p *parser) assignments() {
	m := &p.mutation
	for more := true; more; more = p.comma() {
		left, _ := p.operand()
		// Elsewhere than on MySQL, a.b sets a field of the column a.
		setsField := left.column.Table != "" && p.family != MySQL
		assigns := p.accept("=")
		p.understood = p.understood && assigns && p.isWrittenColumn(&left) && !setsField
		right := p.expression()

		// ON DUPLICATE KEY UPDATE id = id is how MySQL is told to do nothing.
		toItself := p.isWrittenColumn(&right) && strings.EqualFold(right.column.Name, left.column.Name)
		doesNothing := toItself && p.family == MySQL && m.Ops&Insert != 0
		if p.understood && !doesNothing {
			m.Set = append(m.Set, Assignment{left.column.Name, right.value})
		}
	}
}

func (p *parser) isWrittenColumn(e *expr) bool {
	return e.form == columnForm && p.written.MayOwn(e.column)
}

// insert reads an INSERT from INTO on, with its rows unless a query gives them.
func (p *parser) insert(ops Op) {
	if !p.accept("into") {
		p.understood = false
		if p.family != MySQL {
			p.fail()
		}
	}
	table := Source{Table: p.target(ops)}
	table.Alias = table.Table.Name
	if p.tok.word == "as" {
		table.Alias = p.alias(table.Table)
	}
	p.mutate(table, ops)
	p.block.inserts, p.block.mayReturn = table.Table, true
	p.enter(inInsert)

	// MySQL's empty list of columns goes with empty rows.
	if p.tok.word == "(" && p.next.word == ")" {
		p.skip(2)
	} else if p.tok.word == "(" {
		p.mutation.Columns = p.columnNames()
		p.understood = p.understood && p.mutation.Columns != nil
	}
	switch {
	case p.tok.word == "values" && p.next.word == "(":
		p.advance()
		p.rows()
	case p.tok.word == "default" && p.next.word == "values":
		p.skip(2)
	case p.tok.word != "select":
		p.understood = false
	}
}

// rows reads the rows after VALUES. It allocates nothing for them once the statement is too long to be understood.
func (p *parser) rows() {
	p.rowWidth = -1
	for more := true; more && p.tok.word == "("; more = p.comma() {
		outer := p.open(block{})
		width := 0
		for more := !p.atExpressionEnd(); more; more = p.comma() {
			e := p.expression()
			width++
			// PostgreSQL expands (a).* into any number of values, which moves the later ones to other columns.
			p.understood = p.understood && p.prev.word != "*"
			if p.understood {
				p.values = append(p.values, e.value)
			}
		}
		if p.rowWidth < 0 {
			p.rowWidth = width
		}
		p.understood = p.understood && width == p.rowWidth && p.atBlockEnd()
		p.close(outer)
	}
}

// onConflict reads ON CONFLICT or ON DUPLICATE KEY, up to any UPDATE.
func (p *parser) onConflict() {
	// The clause is understood only straight after the rows: not after a query, or after another like it.
	p.understood = p.understood && p.block.clause == inInsert
	p.block.mayHaveFrom = false
	p.enter(inOther)
	p.skip(2)
	if p.accept("key") {
		return
	}
	if p.tok.word == "(" {
		p.mutation.ConflictColumns = p.columnNames()
	}
	if p.accept("do") {
		p.accept("nothing")
	}
}

// conflictUpdate reads what an INSERT does to a row that is already there.
func (p *parser) conflictUpdate() {
	b := &p.block
	p.understood = p.understood && b.sel == nil
	p.addTarget(Target{b.inserts, Update, true})
	p.mutation.Ops |= Update
	p.enter(inOther)
	p.advance()
	p.accept("set")
	p.assignments()
}

// atMariaDBReturning reports whether RETURNING starts a clause, where MySQL would take it for a name.
func (p *parser) atMariaDBReturning() bool {
	isAlias := p.next.word == "," || p.next.class&reserved != 0
	return p.block.mayReturn && p.afterOperand && !isAlias
}

// returning reads the RETURNING of a write, or the type that one of PostgreSQL's JSON functions returns.
func (p *parser) returning() {
	p.enter(inOther)
	p.advance()
	if p.family == PostgreSQL && p.st.Kind == Read {
		p.cast(expr{})
		return
	}
	p.labelledList()
}
