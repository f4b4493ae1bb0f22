package sqltext

import "github.com/cachedsql/cachedsql/internal/bypass"

// word reads an unquoted word in a query.
func (a *analyzer) word(fresh bool) {
	t := &a.tok
	if t.word != "" && a.disguised() {
		t.word, t.class, t.volatile = "", 0, ""
	}
	if t.word == "" {
		a.name()
		return
	}
	if t.volatile != "" {
		a.volatile(t.volatile)
	}
	if a.family == PostgreSQL {
		for _, symbol := range impliedOperators(t.word) {
			a.addOperator(symbol)
		}
	}
	switch {
	case a.verb(fresh), a.clause():
	case t.class&reserved == 0, a.next.word == "(" && !a.isSyntax():
		a.name()
	case a.top.wantsTable && a.next.word == "(":
		a.advance()
		a.open(frame{})
	default:
		a.top.wantsTable = false
		a.advance()
	}
}

// disguised reports whether the keyword at the cursor stands where it is only a name.
func (a *analyzer) disguised() bool {
	free := a.tok.class&reserved == 0
	switch {
	case a.prev == ".", a.next.word == "." && (free || a.next.glued):
		return true
	case a.prev == "as" && a.top.mode != inWith:
		return free || a.family == PostgreSQL
	}
	return free && (a.wantsCTE() || a.afterItem && !a.tok.is("returning", "window", "offset", "except", "intersect"))
}

// verb reads a keyword that starts a query or a write, if there is one at the cursor.
func (a *analyzer) verb(fresh bool) bool {
	f := a.top
	switch word := a.tok.word; word {
	case "select":
		f.mode, f.wantsTable, f.writes = inList, false, 0
	case "with":
		if !fresh && f.mode != inInsert || !a.next.mayName() && a.next.Kind != String {
			return false
		}
		a.beginWith()
		return true
	case "values":
		// On PostgreSQL it can name a table, and on MySQL a function.
		if a.next.word != "(" && a.next.word != "row" || f.writes != 0 && !fresh || f.mode == inList && a.family == MySQL {
			return false
		}
		f.mode, f.wantsTable = inExpression, false
	case "table":
		if a.next.Kind == Punct && a.next.word != "." || a.next.class&reserved != 0 && a.next.word != "only" {
			return false
		}
		f.mode, f.wantsTable, f.writes = inFrom, true, 0
	case "insert", "replace", "update", "delete", "merge":
		if fresh && f.mayWrite || f.mode == inWith && a.operand {
			a.write()
			return true
		}
		return a.strayWrite()
	default:
		return false
	}
	a.advance()
	return true
}

// strayWrite reads a verb of writing that does not start a statement.
func (a *analyzer) strayWrite() bool {
	f := a.top
	switch word := a.tok.word; {
	case word == "update" && (a.prev == "do" || a.prev == "key" && a.family == MySQL) && f.inserts.Name != "":
		a.addTarget(Target{f.inserts, Update, true})
		f.mode = inExpression
		a.advance()
	case a.next.word == "into" && !a.procedural,
		a.tok.class&reserved != 0 && (a.next.word != "(" || word == "update" || word == "delete"):
		a.fail()
	default:
		return false
	}
	return true
}

// clause follows a keyword's effect on the frame. It reports whether it has also moved past the keyword.
func (a *analyzer) clause() bool {
	f := a.top
	switch a.tok.word {
	case "from":
		return f.mode == inList && !a.atNthValueEnd() && a.enterFrom()
	case "using":
		if f.mode == inTarget {
			return a.enterFrom()
		}
		f.joins = max(f.joins-1, 0)
	case "join", "straight_join":
		if f.mode == inFrom && (a.family != PostgreSQL || a.operand || a.next.word != "(") {
			if a.prev != "cross" {
				f.joins++
			}
			return a.enterFrom()
		}
	case "natural":
		f.joins--
	case "only", "lateral", "rows":
		return f.wantsTable && a.tablePrefix()
	case "on":
		return a.on()
	case "set":
		if f.mode == inTarget || f.writes != 0 {
			f.mode, f.writes = inList, 0
			a.advance()
			return true
		}
	case "where", "having", "order", "limit", "union", "returning":
		// RETURNING is a clause on MariaDB, and may be an alias on MySQL.
		if a.tok.class&reserved != 0 || f.inserts.Name != "" && a.next.word != "," && a.next.class&reserved == 0 {
			a.leave()
		}
	case "group":
		if a.next.word == "by" {
			f.mode = inGroupBy
		}
	case "window":
		if f.writes == 0 && a.next.mayName() && a.afterNext().Is("as") {
			a.leave()
		}
	case "case":
		f.cases++
	case "end":
		if a.operand || a.family == PostgreSQL {
			f.cases = max(f.cases-1, 0)
		}
	case "when":
		if f.merges && f.cases == 0 {
			a.leave()
		}
	default:
		return a.phrase()
	}
	return false
}

// phrase is clause for the keywords that have no bearing on the list of tables.
func (a *analyzer) phrase() bool {
	switch a.tok.word {
	case "distinct":
		return a.distinct()
	case "for":
		a.forClause()
		return true
	case "into":
		a.into()
		return true
	case "operator":
		if a.next.word == "(" && !a.top.wantsTable {
			a.qualifiedOperator()
			return true
		}
	case "cast":
		a.mayConvert = a.mayConvert || a.family == PostgreSQL
	case "lock":
		a.volatile(bypass.LockingRead)
	case "against":
		if a.next.word == "(" {
			a.volatile(bypass.FullText)
		}
	case "default":
		if a.family == MySQL && a.next.word == "(" {
			a.volatile(bypass.ColumnDefault)
		}
	case "regexp", "match":
		// SQLite leaves these operators to functions that the application registers.
		if a.family == SQLite && a.operand && a.next.Kind != End && !a.next.is(",", ")", "from") {
			a.add(&a.calls, Name{Name: a.tok.word})
		}
	}
	return false
}

// atNthValueEnd reports whether the FROM at the cursor is that of NTH_VALUE(a, n) FROM FIRST OVER w.
func (a *analyzer) atNthValueEnd() bool {
	if a.family != MySQL || a.prev != ")" || !a.next.is("first", "last") {
		return false
	}
	lexer := a.lexer
	return lexer.Next().Is("over") || lexer.Next().Is("nulls")
}

func (a *analyzer) enterFrom() bool {
	a.top.mode, a.top.wantsTable = inFrom, true
	a.advance()
	return true
}

// leave ends a list of tables or of groups.
func (a *analyzer) leave() {
	if f := a.top; f.mode != inList && f.mode != inWith {
		f.mode, f.wantsTable = inExpression, false
	}
}

// tablePrefix moves past ONLY, LATERAL or ROWS FROM, unless the word is itself the table.
func (a *analyzer) tablePrefix() bool {
	switch {
	case a.tok.word == "rows" && a.next.word == "from":
		a.advance()
	case a.tok.class&reserved == 0 && (a.tok.word != "lateral" || a.next.word != "("):
		return false
	}
	a.advance()
	return true
}

func (a *analyzer) on() bool {
	f := a.top
	joining := f.mode == inFrom && (f.joins > 0 || a.family == SQLite)
	f.joins = max(f.joins-1, 0)
	if joining || f.inserts.Name == "" || f.merges || a.next.word != "conflict" {
		return false
	}
	f.mode = inExpression
	a.advance()
	a.advance()
	return true
}

// distinct keeps IS DISTINCT FROM from starting a FROM clause, and DISTINCT ON (a) from ending an operand.
func (a *analyzer) distinct() bool {
	compares := a.next.word == "from" && (a.prev == "is" || a.prev == "not")
	if !compares && a.next.word != "on" {
		return false
	}
	a.advance()
	a.advance()
	if !compares && a.tok.word == "(" {
		a.open(frame{isPrefix: true})
	}
	return true
}

func (a *analyzer) forClause() {
	afterValue := a.prev == "value" && a.family == MySQL
	a.advance()
	switch {
	case afterValue && a.tok.word != "update":
		a.volatile(bypass.Sequence)
	case a.tok.is("update", "share"), a.tok.is("no", "key") && a.family == PostgreSQL:
		a.volatile(bypass.LockingRead)
		a.leave()
		a.acceptAll("no", "key", "update")
	case a.tok.is("system_time"):
		a.volatile(bypass.SystemVersioned)
	case a.tok.is("portion") && a.next.is("of"):
		a.fail() // it splits rows, and so inserts as well
	default:
		// An index hint: FOR JOIN, FOR ORDER BY or FOR GROUP BY.
		a.accept("join", "order", "group")
	}
}

// into reads the INTO of a SELECT, or of RETURNING in a procedural block.
func (a *analyzer) into() {
	a.advance()
	switch {
	case a.family == MySQL && a.next.Kind == String && a.tok.is("outfile", "dumpfile"):
		a.raise(Harmless)
		a.leave()
	case a.family == MySQL && !a.code:
		a.raise(Harmless)
		a.variables()
	case a.family == MySQL, a.procedural:
		a.accept("strict")
		a.variables()
	default:
		a.accept("local", "global")
		if a.tok.is("temp", "temporary") && (a.next.mayName() || a.next.word == "table") {
			a.advance()
			a.accept("table")
			a.effects |= Temporary
			a.firesEvents()
			a.raise(Harmless)
		} else {
			a.raise(Unknown)
		}
	}
}
