package sql

// statement reads one statement, up to its semicolon.
func (p *parser) statement() {
	if p.family == MySQL && p.tok.word == "set" && p.next.is("statement") && p.afterNext().Kind == Word {
		p.setStatement()
	}
	if p.atQuery() {
		p.queryOrWrite()
		return
	}
	verb := p.tok.lowered()
	if p.next.Kind == End && !wholeStatements[verb] {
		p.fail() // Given one word, pgx runs the prepared statement of that name.
		return
	}
	p.advance()
	p.raise(Harmless)
	if p.transaction(verb) || p.commonCommand(verb) {
		return
	}
	switch {
	case p.family == MySQL && p.mysqlCommand(verb):
	case p.family == PostgreSQL && p.postgresCommand(verb):
	case p.family == SQLite && p.sqliteCommand(verb):
	default:
		p.fail()
	}
}

// wholeStatements has the words that are a statement by themselves.
var wholeStatements = setOf("abort analyse analyze begin checkpoint cluster commit end reindex rollback vacuum")

func (p *parser) atQuery() bool {
	switch p.tok.word {
	case "(", "select", "with", "values", "table", "insert", "replace", "update", "delete", "merge":
		return p.next.Kind != End
	}
	return false
}

func (p *parser) commonCommand(verb string) bool {
	switch verb {
	case "explain":
		p.explain(false)
	case "create":
		p.create()
	case "drop":
		if p.family != MySQL || !p.tok.is("temporary", "prepare") {
			p.definition()
			break
		}
		if p.tok.is("temporary") {
			p.effects |= Temporary
		}
		p.skipRest()
	case "alter", "grant", "revoke", "comment", "rename":
		p.definition()
	default:
		return false
	}
	return true
}

// definition skips a statement that changes the schema or privileges. Only MySQL commits for it.
func (p *parser) definition() {
	p.raise(Unknown)
	if p.family == MySQL {
		p.fail()
	}
	p.skipRest()
}

func (p *parser) firesEvents() {
	if p.family == PostgreSQL {
		p.addName(&p.calls, EventTriggers)
	}
}

func (p *parser) postgresCommand(verb string) bool {
	switch verb {
	case "set":
		p.postgresSet()
	case "reset":
		p.postgresSetting(false)
	case "discard":
		p.sets(UnknownEffects)
		p.skipRest()
	case "truncate":
		p.truncateTables()
	case "refresh":
		p.refresh()
	case "copy":
		p.copy()
	case "call":
		p.callProcedure()
	case "declare":
		// A cursor's query runs in the transaction that declares it, so its writes are counted here.
		if !p.skipPast("for") {
			return false
		}
		p.queryOrWrite()
	case "fetch", "move":
		p.sets(UnknownEffects)
		p.skipRest()
	case "prepare":
		if p.tok.is("transaction") && p.next.Kind == String {
			p.tx = TxUnclear
		}
		p.skipRest()
	case "reindex":
		p.firesEvents()
		p.skipRest()
	case "execute":
		p.definition()
	case "show", "vacuum", "analyze", "analyse", "checkpoint", "cluster", "listen", "unlisten", "notify", "lock", "close",
		"deallocate":
		p.skipRest()
	default:
		return false
	}
	return true
}

func (p *parser) mysqlCommand(verb string) bool {
	switch verb {
	case "set":
		p.mysqlSet()
	case "use":
		p.sets(Settings | Naming)
		p.skipRest()
	case "truncate":
		p.truncateTables()
	case "load":
		p.loadData()
	case "call":
		p.callProcedure()
	case "do":
		p.expressions()
	case "desc", "describe":
		p.explain(false)
	case "show":
		if p.tok.is("warnings", "errors", "count", "profile", "profiles") {
			p.effects |= Recalls
		}
		p.expressionAfter("where")
	case "get":
		p.effects |= Recalls
		p.skipRest()
	case "handler":
		p.expressionAfter("where") // Its key values can call no stored function.
	case "lock", "unlock":
		p.expect("table", "tables")
		p.effects &^= UnlocksTables
		p.tx = TxUnclear
		if verb == "lock" {
			p.effects |= LocksTables
		} else if p.effects&LocksTables == 0 {
			p.effects |= UnlocksTables
		}
		p.skipRest()
	case "analyze":
		if !p.tok.is("table", "tables", "local", "no_write_to_binlog") {
			p.explain(true)
			break
		}
		fallthrough
	case "check", "optimize", "checksum":
		p.tx = TxUnclear
		p.skipRest()
	case "xa":
		// XA COMMIT can publish what another connection wrote.
		p.expect("start", "begin", "end", "prepare", "rollback", "recover")
		p.tx = TxUnclear
		p.skipRest()
	case "prepare", "deallocate", "help", "kill", "signal":
		p.skipRest()
	default:
		return false
	}
	return true
}

func (p *parser) sqliteCommand(verb string) bool {
	switch verb {
	case "pragma":
		p.pragma()
	case "attach", "detach":
		p.sets(Settings | Naming)
		p.accept("database")
		p.expressions()
	case "analyze", "reindex":
		p.skipRest()
	case "vacuum":
		// In place, it may renumber rowids.
		if !p.skipPast("into") {
			p.raise(Unknown)
		}
		p.expressions()
	default:
		return false
	}
	return true
}

// explain reads the options of EXPLAIN and the statement after them.
func (p *parser) explain(runs bool) {
	if p.family == PostgreSQL && p.tok.word == "(" && p.next.word != "(" && !p.next.startsQuery() {
		for ; !p.atEnd() && !p.accept(")"); p.advance() {
			runs = runs || p.tok.Kind == Quoted || p.tok.is("analyze", "analyse")
		}
	}
	for {
		switch {
		case p.accept("analyze", "analyse"):
			runs = true
		case p.accept("verbose", "extended", "partitions", "query", "plan"):
		case p.tok.is("format") && p.next.word == "=":
			p.skip(3)
		case p.atQuery():
			p.explaining = !runs
			p.queryOrWrite()
			p.explaining = false
			return
		default:
			// MySQL also describes a table, or another connection's statement.
			if p.family != MySQL || runs || p.tok.is("into") || p.skipTo("select", "with", "update", "delete", "insert", "replace", "(") {
				p.fail()
			}
			return
		}
	}
}

// create reads CREATE, which is harmless only for a temporary table that stands alone.
func (p *parser) create() {
	p.acceptAll("or", "replace", "global", "local")
	if !p.accept("temp", "temporary") || !p.accept("table") {
		p.definition()
		return
	}
	p.effects |= Temporary
	p.firesEvents()
	for p.skipTo("(", "as", "select", "with", "values", "table", "inherits", "union", "engine") {
		switch {
		case p.tok.is("inherits", "union"):
			p.fail()
		case p.accept("engine"):
			p.accept("=")
			p.expect("innodb", "myisam", "memory", "heap", "aria")
		case p.tok.word == "(" && p.next.word != "(" && !p.next.startsQuery():
			p.advance()
			p.skipRest()
			p.expect(")")
		case p.tok.word == "with" && p.next.word == "(":
			p.advance()
		case p.accept("as") && !p.atQuery():
			p.fail()
		default:
			p.queryOrWrite()
		}
	}
}

// transaction reads transaction control, if verb starts any.
func (p *parser) transaction(verb string) bool {
	var tx Tx
	switch verb {
	case "start":
		p.expect("transaction")
		tx = TxBegin
	case "begin":
		if p.family == SQLite {
			p.accept("deferred", "immediate", "exclusive")
		}
		if p.family == MySQL && !p.atEnd() && !p.tok.is("work") {
			return false // It starts a compound statement.
		}
		tx = TxBegin
	case "commit", "end":
		if p.tok.is("prepared") || verb == "end" && p.family == MySQL {
			return false
		}
		tx = TxCommit
	case "rollback", "abort":
		tx = TxRollback
	case "savepoint", "release":
	default:
		return false
	}
	p.accept("work", "transaction")
	switch {
	case tx == TxNone, tx == TxRollback && p.tok.is("to"):
		tx = TxNone
		if p.family == SQLite {
			tx = TxUnclear
		}
	case !p.atEnd():
		tx = TxUnclear
	}
	p.skipRest()
	if tx != TxNone && p.tx != TxUnclear {
		p.tx = tx
	}
	return true
}
