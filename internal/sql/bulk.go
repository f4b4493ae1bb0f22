package sql

// This file reads the writes that have no Mutation: those of whole tables, of files and of procedures.

func (p *parser) truncateTables() {
	p.accept("table")
	for more := true; more; more = p.accept(",") {
		p.target(Truncate)
	}
	if p.skipPast("cascade") {
		p.st.Cascade = true
	}
	if p.family == MySQL {
		p.tx = TxUnclear
	}
}

func (p *parser) refresh() {
	p.firesEvents()
	p.expect("materialized")
	p.expect("view")
	p.accept("concurrently")
	p.target(Insert | Update | Delete | Truncate)
	p.skipRest()
}

func (p *parser) copy() {
	var c chain
	p.accept("binary")
	switch {
	case p.accept("("):
		p.queryOrWrite()
		p.expect(")")
	case p.atName():
		c = p.chain()
		p.addNames(&c)
		p.addName(&p.tables, c.name())
	}
	if !p.skipTo("from", "to") || p.next.is("program") {
		p.fail()
	}
	if p.accept("from") {
		p.writes(&c, Insert)
	}
	p.expressionAfter("where")
}

// loadData reads MySQL's LOAD DATA and LOAD XML.
func (p *parser) loadData() {
	p.expect("data", "xml")
	ops := Insert
	p.skipTo("replace", "into")
	if p.accept("replace") {
		ops |= Delete
	}
	p.expect("into")
	p.expect("table")
	p.target(ops)
	p.expressionAfter("set")
}

// expressionAfter skips to a word and reads the rest of the statement, if any, as expressions.
func (p *parser) expressionAfter(word string) {
	for p.skipTo(word, "character") {
		if p.accept(word) {
			p.expressions()
			return
		}
		// MySQL's CHARACTER SET.
		p.advance()
		p.accept("set")
	}
}

func (p *parser) callProcedure() {
	if !p.atName() {
		p.fail()
		return
	}
	c := p.chain()
	p.addName(&p.calls, c.name())
	p.st.Procedure = true
	p.raise(Write)
	p.expressions()
}
