package sqltext

// statement reads one statement, up to its semicolon.
func (a *analyzer) statement() {
	if a.family == MySQL && a.tok.word == "set" && a.next.is("statement") && a.afterNext().Kind == Word {
		a.setStatement()
	}
	if a.atQuery() {
		a.query()
		return
	}
	verb := a.tok.lowered()
	if a.next.Kind == End && !wholeStatements[verb] {
		a.fail() // pgx runs the prepared statement of that name
		return
	}
	a.advance()
	a.raise(Harmless)
	if a.transaction(verb) || a.commonCommand(verb) {
		return
	}
	switch {
	case a.family == MySQL && a.mysqlCommand(verb):
	case a.family == PostgreSQL && a.postgresCommand(verb):
	case a.family == SQLite && a.sqliteCommand(verb):
	default:
		a.fail()
	}
}

// wholeStatements has the words that are a statement by themselves.
var wholeStatements = setOf("abort analyse analyze begin checkpoint cluster commit end reindex rollback vacuum")

func (a *analyzer) atQuery() bool {
	switch a.tok.word {
	case "(", "select", "with", "values", "table", "insert", "replace", "update", "delete", "merge":
		return a.next.Kind != End
	}
	return false
}

func (a *analyzer) commonCommand(verb string) bool {
	switch verb {
	case "explain":
		a.explain(false)
	case "create":
		a.create()
	case "drop":
		if a.family != MySQL || !a.tok.is("temporary", "prepare") {
			a.definition()
			break
		}
		if a.tok.is("temporary") {
			a.effects |= Temporary
		}
		a.skipTo()
	case "alter", "grant", "revoke", "comment", "rename":
		a.definition()
	default:
		return false
	}
	return true
}

// definition skips a statement that changes the schema or privileges. Only MySQL commits for it.
func (a *analyzer) definition() {
	if a.raise(Unknown); a.family == MySQL {
		a.fail()
	}
	a.skipTo()
}

func (a *analyzer) firesEvents() {
	if a.family == PostgreSQL {
		a.add(&a.calls, EventTriggers)
	}
}

func (a *analyzer) postgresCommand(verb string) bool {
	switch verb {
	case "set":
		a.postgresSet()
	case "reset":
		a.postgresSetting(false)
	case "discard":
		a.sets(anyState)
		a.skipTo()
	case "truncate":
		a.truncate()
	case "refresh":
		a.refresh()
	case "copy":
		a.copy()
	case "call":
		a.callProcedure()
	case "declare":
		// A cursor's query runs in the transaction that declares it, so its writes are counted here.
		if !a.skipPast("for") {
			return false
		}
		a.query()
	case "fetch", "move":
		a.sets(anyState)
		a.skipTo()
	case "prepare":
		if a.tok.is("transaction") && a.next.Kind == String {
			a.tx = TxUnclear
		}
		a.skipTo()
	case "reindex":
		a.firesEvents()
		a.skipTo()
	case "execute":
		a.definition()
	case "show", "vacuum", "analyze", "analyse", "checkpoint", "cluster", "listen", "unlisten", "notify", "lock", "close",
		"deallocate":
		a.skipTo()
	default:
		return false
	}
	return true
}

func (a *analyzer) mysqlCommand(verb string) bool {
	switch verb {
	case "set":
		a.mysqlSet()
	case "use":
		a.sets(Settings | Naming)
		a.skipTo()
	case "truncate":
		a.truncate()
	case "load":
		a.loadData()
	case "call":
		a.callProcedure()
	case "do":
		a.expression()
	case "desc", "describe":
		a.explain(false)
	case "show":
		if a.tok.is("warnings", "errors", "count", "profile", "profiles") {
			a.effects |= Recalls
		}
		a.expressionAfter("where")
	case "get":
		a.effects |= Recalls
		a.skipTo()
	case "handler":
		a.expressionAfter("where") // its key values can call no stored function
	case "lock", "unlock":
		a.expect("table", "tables")
		a.effects &^= UnlocksTables
		if a.tx = TxUnclear; verb == "lock" {
			a.effects |= LocksTables
		} else if a.effects&LocksTables == 0 {
			a.effects |= UnlocksTables
		}
		a.skipTo()
	case "analyze":
		if !a.tok.is("table", "tables", "local", "no_write_to_binlog") {
			a.explain(true)
			break
		}
		fallthrough
	case "check", "optimize", "checksum":
		a.tx = TxUnclear
		a.skipTo()
	case "xa":
		// XA COMMIT can publish what another connection wrote.
		a.expect("start", "begin", "end", "prepare", "rollback", "recover")
		a.tx = TxUnclear
		a.skipTo()
	case "prepare", "deallocate", "help", "kill", "signal":
		a.skipTo()
	default:
		return false
	}
	return true
}

func (a *analyzer) sqliteCommand(verb string) bool {
	switch verb {
	case "pragma":
		a.pragma()
	case "attach", "detach":
		a.sets(Settings | Naming)
		a.accept("database")
		a.expression()
	case "analyze", "reindex":
		a.skipTo()
	case "vacuum":
		// In place, it may renumber rowids.
		if !a.skipPast("into") {
			a.raise(Unknown)
		}
		a.expression()
	default:
		return false
	}
	return true
}

// explain reads the options of EXPLAIN and the statement after them.
func (a *analyzer) explain(runs bool) {
	if a.family == PostgreSQL && a.tok.word == "(" && !a.next.is("(", "select", "with", "values", "table") {
		for ; !a.atEnd() && !a.accept(")"); a.advance() {
			runs = runs || a.tok.Kind == Quoted || a.tok.is("analyze", "analyse")
		}
	}
	for {
		switch {
		case a.accept("analyze", "analyse"):
			runs = true
		case a.accept("verbose", "extended", "partitions", "query", "plan"):
		case a.tok.is("format") && a.next.word == "=":
			a.advance()
			a.advance()
			a.advance()
		case a.atQuery():
			a.explaining = !runs
			a.query()
			a.explaining = false
			return
		default:
			// MySQL also describes a table, or another connection's statement.
			if a.family != MySQL || runs || a.tok.is("into") || a.skipTo("select", "with", "update", "delete", "insert", "replace", "(") {
				a.fail()
			}
			return
		}
	}
}

// create reads CREATE, which is harmless only for a temporary table that stands alone.
func (a *analyzer) create() {
	a.acceptAll("or", "replace", "global", "local")
	if !a.accept("temp", "temporary") || !a.accept("table") {
		a.definition()
		return
	}
	a.effects |= Temporary
	a.firesEvents()
	for a.skipTo("(", "as", "select", "with", "values", "table", "inherits", "union", "engine") {
		switch {
		case a.tok.is("inherits", "union"):
			a.fail()
		case a.accept("engine"):
			a.accept("=")
			a.expect("innodb", "myisam", "memory", "heap", "aria")
		case a.tok.word == "(" && !a.next.is("(", "select", "with", "values", "table"):
			a.advance()
			a.skipTo()
			a.expect(")")
		case a.tok.word == "with" && a.next.word == "(":
			a.advance()
		case a.accept("as") && !a.atQuery():
			a.fail()
		default:
			a.query()
		}
	}
}

// transaction reads transaction control, if verb starts any.
func (a *analyzer) transaction(verb string) bool {
	var tx Tx
	switch verb {
	case "start":
		a.expect("transaction")
		tx = TxBegin
	case "begin":
		if a.family == SQLite {
			a.accept("deferred", "immediate", "exclusive")
		}
		if a.family == MySQL && !a.atEnd() && !a.tok.is("work") {
			return false // a compound statement
		}
		tx = TxBegin
	case "commit", "end":
		if a.tok.is("prepared") || verb == "end" && a.family == MySQL {
			return false
		}
		tx = TxCommit
	case "rollback", "abort":
		tx = TxRollback
	case "savepoint", "release":
	default:
		return false
	}
	a.accept("work", "transaction")
	switch {
	case tx == TxNone, tx == TxRollback && a.tok.is("to"):
		tx = TxNone
		if a.family == SQLite {
			tx = TxUnclear
		}
	case !a.atEnd():
		tx = TxUnclear
	}
	a.skipTo()
	if tx != TxNone && a.tx != TxUnclear {
		a.tx = tx
	}
	return true
}
