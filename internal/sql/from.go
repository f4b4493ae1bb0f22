package sql

// from reads FROM, or a word that stands for it, and the first entry after it.
func (p *parser) from() {
	p.block.mayHaveFrom = false
	p.enter(InFrom)
	p.advance()
	p.addSource(p.source())
}

// atJoin reports whether the token, in a FROM clause, leads to another entry.
func (p *parser) atJoin() bool {
	switch p.tok.word {
	case ",", "straight_join":
		return true
	case "join":
		// PostgreSQL lets a function have this name.
		return p.family != PostgreSQL || p.afterOperand || p.next.word != "("
	}
	// SQLite lets a column have any of the other names.
	isKeyword := p.tok.class&reserved != 0 || p.afterOperand
	return isKeyword && p.next.is("join", "outer", "inner", "left", "right", "full")
}

// join reads a comma or the words of a join, and the entry after them.
func (p *parser) join() {
	kind := p.tok.word
	if kind == "right" || kind == "full" {
		p.regrouped()
	}
	if kind != "," && kind != "cross" && kind != "natural" {
		p.block.joins++
	}
	p.advance()
	if kind != "," && kind != "join" && kind != "straight_join" {
		p.accept("outer")
		// SQLite takes the words in any order, so that LEFT OUTER RIGHT JOIN is a full join.
		if p.tok.word != "join" {
			p.notUnderstood()
		}
		p.acceptAll("natural", "inner", "cross", "left", "right", "full", "outer")
		p.accept("join")
	}
	s := p.source()
	s.Optional = kind == "left"
	if s.Optional && !p.tok.is("on", "using") {
		// In a LEFT JOIN b CROSS JOIN c ON d, the right side goes on up to the condition, and c is optional too.
		p.notUnderstood()
	}
	p.addSource(s)
}

// addSource adds an entry to the current SELECT. A write that has one reads a second table, and is not understood.
func (p *parser) addSource(s Source) {
	b := &p.block
	b.sourceEnd = p.position
	p.sources++
	if b.sel == nil || p.sources > maxSources {
		p.notUnderstood()
	} else if p.understood {
		b.sel.Sources = append(b.sel.Sources, s)
	}
}

// source reads one entry of a FROM clause, with its alias.
func (p *parser) source() (s Source) {
	typing := p.block.typing
	if p.procedural && p.tok.word == "into" {
		p.into()
	}
	lateral := p.tok.word == "lateral" && (p.tok.class&reserved != 0 || p.next.word == "(")
	if lateral || p.tok.word == "only" {
		p.advance()
	}
	if p.tok.word == "rows" && p.next.word == "from" {
		p.skip(2)
		p.functionSource()
	}
	s.Table = p.sourceBody(lateral)
	if p.tok.word == "with" && p.next.word == "ordinality" {
		p.skip(2)
	}
	s.Alias = p.alias(s.Table)
	if p.tok.word == "(" {
		// The alias gives the columns new names.
		p.notUnderstood()
		p.scope.derives = true
		p.columnDefinitions()
	}
	p.block.typing = typing
	return s
}

// sourceBody reads a table, a function, a subquery or a join in parentheses. It returns the name of a table.
func (p *parser) sourceBody(lateral bool) Name {
	if p.accept(".") {
		p.understood = false // MariaDB reads .t as t.
	}
	switch {
	case p.tok.word == "(":
		p.parenthesizedSource(lateral)
	case p.atTable(), p.tok.Kind == Word && p.next.word == "(":
		start := p.tok.Kind
		isSyntax := p.isSyntax() || p.tok.word == "json_table"
		mentions := len(p.mentions)
		c := p.chain()
		if p.tok.word != "(" {
			p.mentions = truncate(p.mentions, mentions)
			if start == String || c.n > 2 || c.star {
				p.notUnderstood()
			}
			return p.table(&c, p.block.writes)
		}
		if p.family == SQLite {
			p.addNames(&c) // A virtual table takes arguments.
		}
		p.functionSource()
		p.call(c.name(), isSyntax)
	case p.block.writes != 0:
		p.fail() // Whatever stands here may be written.
	default:
		p.notUnderstood()
	}
	return Name{}
}

func (p *parser) functionSource() {
	p.notUnderstood()
	p.scope.derives = true
	p.fromFunction = true
}

func (p *parser) parenthesizedSource(lateral bool) {
	if p.next.word != "select" {
		p.notUnderstood()
	}
	// VALUES can name a table on PostgreSQL, and WITH on SQLite.
	isQuery := p.next.startsQuery()
	if isQuery && p.next.class&reserved == 0 {
		after := p.afterNext()
		isQuery = after.Text == "(" || p.next.word == "with" && after.Kind != Punct
	}
	p.scope.derives = p.scope.derives || isQuery
	switch {
	case !isQuery:
		outer := p.open(block{clause: InFrom, writes: p.block.writes})
		p.source()
		p.close(outer)
	case lateral:
		p.list(block{})
	default:
		p.separateQuery(block{})
	}
}

// atTable reports whether a table's name can start at the cursor.
func (p *parser) atTable() bool {
	return p.atName() && (p.tok.class&reserved == 0 || p.next.word == ".")
}

// table records a name that stands where only a relation can. MySQL may write it in the given ways.
func (p *parser) table(c *chain, writes Op) Name {
	name := c.name()
	p.addNames(c)
	certain := !p.isDerived(name)
	if certain {
		p.addName(&p.tables, name)
	} else {
		p.scope.derives = true
	}
	if writes != 0 {
		p.addTarget(Target{name, writes, certain})
	}
	p.prev.asName()
	p.afterOperand = true
	return name
}

// alias reads the alias of a table. Without one, it returns the table's own name.
func (p *parser) alias(table Name) string {
	explicit := p.accept("as")
	implicit := p.tok.mayName() && !p.atExpressionEnd()
	if !implicit && (!explicit || !p.atLabel()) {
		return table.Name
	}
	if p.tok.Kind == String || !explicit && p.tok.class&ambiguous != 0 {
		p.notUnderstood()
	}
	mentions := len(p.mentions)
	c := p.label()
	p.mentions = truncate(p.mentions, mentions)
	return c.parts[0]
}

// on reads the condition of a join, or the start of an INSERT's conflict clause.
func (p *parser) on() {
	b := &p.block
	joining := b.clause == InFrom && (b.joins > 0 || p.family == SQLite)
	conflict := p.next.word == "conflict" && !joining || p.next.is("duplicate") && p.afterNext().Is("key")
	if conflict && b.inserts.Name != "" && !b.merges {
		p.onConflict()
		return
	}
	last := p.joinedSource()
	last.On = p.expression().conditions
}

// joinUsing reads USING and the columns of a join.
func (p *parser) joinUsing() {
	p.joinedSource()
	if p.block.sel != nil {
		p.block.sel.Using = true
	}
	if p.tok.word == "(" && p.columnNames() == nil {
		p.notUnderstood()
	}
}

// joinedSource moves past ON or USING, and returns the entry that the condition belongs to. If that is not known,
// it returns one that nothing refers to.
func (p *parser) joinedSource() *Source {
	b := &p.block
	b.joins = max(b.joins-1, 0)
	if p.position != b.sourceEnd {
		p.notUnderstood()
	}
	p.advance()
	if !p.understood || b.sel == nil || len(b.sel.Sources) == 0 {
		return &Source{}
	}
	return &b.sel.Sources[len(b.sel.Sources)-1]
}
