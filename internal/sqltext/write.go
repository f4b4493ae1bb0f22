package sqltext

// write reads the head of an INSERT, REPLACE, UPDATE, DELETE or MERGE. The rest reads like a query.
func (a *analyzer) write() {
	f, verb := a.top, a.tok.word
	a.advance()
	for a.family == MySQL && a.tok.is("low_priority", "high_priority", "delayed", "ignore") {
		a.st.Delayed = a.st.Delayed || a.tok.is("delayed")
		a.advance()
	}
	replaces := a.conflictClause()
	switch verb {
	case "replace":
		replaces = Delete
		fallthrough
	case "insert":
		if !a.accept("into") && a.family != MySQL {
			a.fail()
		}
		f.mode, f.inserts = inInsert, a.target(Insert|replaces)
	case "merge":
		a.expect("into")
		f.mode, f.merges, f.inserts = inTarget, true, a.target(Insert|Update|Delete)
	case "update":
		if a.family == MySQL {
			a.writeEach(Update)
			return
		}
		f.mode = inTarget
		a.target(Update | replaces)
	case "delete":
		a.deleteFrom()
	}
}

// conflictClause reads SQLite's OR REPLACE and the like, and returns what it adds to the write.
func (a *analyzer) conflictClause() (adds Op) {
	if a.family != SQLite || !a.accept("or") {
		return 0
	}
	switch {
	case a.tok.is("replace"):
		adds = Delete
	case a.tok.is("rollback"):
		a.tx = TxUnclear
	}
	a.advance()
	return adds
}

func (a *analyzer) deleteFrom() {
	a.top.mode = inTarget
	if a.family != MySQL {
		a.expect("from")
		a.target(Delete)
		return
	}
	// A DELETE from several tables first lists aliases, and then the tables behind them.
	a.acceptAll("quick", "low_priority", "ignore")
	tablesAfter := "from"
	if a.accept("from") && a.atTable() {
		c := a.chain()
		if !c.star && !a.tok.is(",", "using") {
			a.writes(&c, Delete)
			return
		}
		tablesAfter = "using"
	}
	if !a.skipPast(tablesAfter) {
		a.fail()
	}
	a.writeEach(Delete)
}

// writeEach starts a list of tables of which any may be written.
func (a *analyzer) writeEach(ops Op) {
	if !a.atTable() && a.tok.word != "(" {
		a.fail()
	}
	if !a.explaining {
		a.raise(Write)
	}
	f := a.top
	f.mode, f.wantsTable, f.writes = inFrom, true, ops
}

func (a *analyzer) atTable() bool {
	return a.atName() && (a.tok.class&reserved == 0 || a.next.word == ".")
}

// target reads the name of a table that is written.
func (a *analyzer) target(ops Op) Name {
	if a.family == PostgreSQL {
		a.accept("only")
	}
	if !a.atTable() {
		a.fail()
		return Name{}
	}
	c := a.chain()
	a.writes(&c, ops)
	return c.name()
}

func (a *analyzer) writes(c *chain, ops Op) {
	a.addNames(c)
	a.add(&a.tables, c.name())
	a.addTarget(Target{c.name(), ops, true})
	if a.family == PostgreSQL {
		if c.name().Name == "pg_settings" {
			a.sets(Settings | Naming) // updating it is SET
		}
		a.accept("*")
	}
	a.prev, a.operand = "", true
}

func (a *analyzer) expect(words ...string) {
	if !a.accept(words...) {
		a.fail()
	}
}

func (a *analyzer) truncate() {
	a.accept("table")
	for more := true; more; more = a.accept(",") {
		a.target(Truncate)
	}
	if a.skipPast("cascade") {
		a.st.Cascade = true
	}
	if a.family == MySQL {
		a.tx = TxUnclear
	}
}

func (a *analyzer) refresh() {
	a.firesEvents()
	a.expect("materialized")
	a.expect("view")
	a.accept("concurrently")
	a.target(Insert | Update | Delete | Truncate)
	a.skipTo()
}

func (a *analyzer) copy() {
	var c chain
	switch a.accept("binary"); {
	case a.accept("("):
		a.query()
		a.expect(")")
	case a.atName():
		c = a.chain()
		a.addNames(&c)
		a.add(&a.tables, c.name())
	}
	if !a.skipTo("from", "to") || a.next.is("program") {
		a.fail()
	}
	if a.accept("from") {
		a.writes(&c, Insert)
	}
	a.expressionAfter("where")
}

// loadData reads MySQL's LOAD DATA and LOAD XML.
func (a *analyzer) loadData() {
	a.expect("data", "xml")
	ops := Insert
	if a.skipTo("replace", "into"); a.accept("replace") {
		ops |= Delete
	}
	a.expect("into")
	a.expect("table")
	a.target(ops)
	a.expressionAfter("set")
}

// expressionAfter skips to a word and reads the rest of the statement, if any, as expressions.
func (a *analyzer) expressionAfter(word string) {
	for a.skipTo(word, "character") {
		if a.accept(word) {
			a.expression()
			return
		}
		// MySQL's CHARACTER SET.
		a.advance()
		a.accept("set")
	}
}

func (a *analyzer) callProcedure() {
	if !a.atName() {
		a.fail()
		return
	}
	c := a.chain()
	a.add(&a.calls, c.name())
	a.st.Procedure = true
	a.raise(Write)
	a.expression()
}
