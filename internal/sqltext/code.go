package sqltext

import "github.com/cachedsql/cachedsql/internal/bypass"

// block is the state of procedural code.
type block struct {
	// procedural is set once a PL/pgSQL block has begun. Before that, SELECT INTO creates a table.
	procedural bool
	// declaring is set between PL/pgSQL's DECLARE and BEGIN.
	declaring bool
	// locals has MySQL's declared variables and cursors has PL/pgSQL's bound cursors, in lower case.
	locals, cursors nameSet
}

// statementWords has the first word of every statement of the three families.
var statementWords = setOf(`abort alter analyse analyze attach backup begin binlog cache call change check checkpoint
	checksum clone close cluster comment commit copy create deallocate declare delete desc describe detach discard do drop
	end execute explain fetch flush get grant handler help import insert install kill listen load lock merge move notify
	open optimize perform pragma prepare purge reassign refresh reindex release rename repair repack replace reset resignal
	restart return revoke rollback savepoint security set show shutdown signal start stop truncate uninstall unlisten
	unlock update use vacuum with xa`)

func (a *analyzer) readCode() {
	switch {
	case a.tok.word == "create" && a.family != MySQL:
		a.definedCode()
	case a.atBareExpression():
		a.expression()
	default:
		a.codeStatements()
	}
	if a.tok.Kind != End || a.declaring {
		a.fail()
	}
}

// atBareExpression reports whether the whole text is one expression or one plain query.
func (a *analyzer) atBareExpression() bool {
	if a.tok.word == ";" || a.next.word == ";" || a.next.word == ":" {
		return false
	}
	lexer := a.lexer
	for t := lexer.Next(); t.Kind != End; t = lexer.Next() {
		if t.Text == ";" {
			return false
		}
	}
	switch first := a.tok.lowered(); first {
	case "replace", "insert", "truncate":
		return a.next.word == "("
	case "do", "return", "perform", "commit", "rollback":
		return false
	default:
		return !statementWords[first] || a.next.Kind == Operator || a.next.is(".", "is", "and", "like", "between")
	}
}

// definedCode reads the code inside CREATE VIEW, TRIGGER or RULE.
func (a *analyzer) definedCode() {
	a.acceptAll("create", "or", "replace", "temp", "temporary", "constraint", "recursive", "materialized")
	switch {
	case a.accept("view") && a.skipPast("as"):
		a.query()
	case a.accept("trigger") && a.skipPast("on") && a.atName():
		a.chain()
		a.trigger()
	case a.accept("rule") && a.skipPast("to") && a.atName():
		a.chain()
		a.rule()
	default:
		a.fail()
	}
	a.acceptAll(";")
}

func (a *analyzer) trigger() {
	body := "execute"
	if a.family == SQLite {
		body = "begin"
	}
	if a.skipTo("when", body); a.accept("when") {
		a.expression(body)
	}
	a.expect(body)
	if a.family == SQLite {
		a.codeStatements()
		return
	}
	a.expect("function", "procedure")
	a.expression()
}

func (a *analyzer) rule() {
	if a.accept("where") {
		a.expression("do")
	}
	a.expect("do")
	a.accept("also", "instead")
	switch {
	case a.accept("nothing"):
	case a.accept("("):
		a.codeStatements()
		a.expect(")")
	default:
		a.statement()
	}
}

// codeStatements reads statements and the control words between them. Nesting does not matter, since every
// branch counts as taken.
func (a *analyzer) codeStatements() {
	for a.tok.Kind != End && a.tok.word != ")" {
		if a.accept(";") || a.label() || a.control() {
			continue
		}
		a.codeStatement()
		if !a.atEnd() && a.tok.word != ")" {
			a.fail()
		}
	}
}

// label moves past <<label>>, label: or a PL/pgSQL option such as #variable_conflict use_column.
func (a *analyzer) label() bool {
	switch {
	case a.family == PostgreSQL && a.tok.is("<<", "#"):
		a.advance()
	case a.family != MySQL || a.next.word != ":":
		return false
	}
	a.advance()
	a.advance()
	return true
}

func (a *analyzer) atAssignment() bool {
	return a.family == PostgreSQL && (a.atName() || a.tok.Kind == Param) && a.next.is(":=", "=", ".", "[")
}

// control reads a construct that a statement follows with no semicolon between, if there is one at the cursor.
func (a *analyzer) control() bool {
	word := a.tok.lowered()
	if a.atAssignment() || a.declaring && word != "begin" && word != "declare" {
		return false
	}
	switch word {
	case "begin":
		a.advance()
		a.accept("not")
		a.procedural, a.declaring = a.procedural || !a.accept("atomic"), false
	case "declare":
		return a.declare()
	case "else", "loop", "repeat", "exception":
		a.advance()
	case "if", "elsif", "elseif", "when":
		a.condition("then")
	case "case":
		a.advance()
		a.expression("when")
	case "while":
		a.condition(a.loopWord())
	case "until":
		a.advance()
		a.expression("end")
	case "for", "foreach":
		a.advance()
		a.variables()
		if !a.skipPast("in") {
			a.fail()
		}
		a.accept("reverse", "array")
		a.dynamicOrQuery(a.loopWord())
		a.expect(a.loopWord())
	default:
		return false
	}
	return true
}

func (a *analyzer) loopWord() string {
	if a.family == MySQL {
		return "do"
	}
	return "loop"
}

func (a *analyzer) condition(end string) {
	a.advance()
	a.expression(end)
	a.expect(end)
}

// dynamicOrQuery reads what a cursor, a loop or RETURN QUERY runs over.
func (a *analyzer) dynamicOrQuery(stops ...string) {
	if a.tok.is("execute", "explain", "call", "fetch", "show") {
		a.fail()
	}
	if a.family == PostgreSQL && a.tok.Kind == Word && a.next.word == "(" && a.cursors.has(a.local()) {
		a.advance()
	}
	a.query(stops...)
}

func (a *analyzer) codeStatement() {
	switch {
	case a.declaring:
		a.declaration()
	case a.atAssignment():
		a.variables()
		a.expression()
	case a.tok.word == "set" && a.family == MySQL && !a.next.is("statement"):
		a.advance()
		a.mysqlSet()
	case !a.proceduralStatement():
		a.statement()
	}
}

func (a *analyzer) proceduralStatement() bool {
	switch a.tok.lowered() {
	case "end", "null", "leave", "iterate", "close":
		a.skipTo()
	case "exit", "continue":
		a.expressionAfter("when")
	case "return":
		a.advance()
		a.returned()
	case "perform", "assert", "raise", "signal", "resignal":
		a.advance()
		a.expression()
	case "prepare":
		a.fail() // a cursor can run it
	case "get":
		a.volatile(bypass.SideEffect)
		a.expression()
	case "open":
		a.usesCursor()
		a.advance()
		if a.tok.word == "(" {
			a.expression()
		} else if a.skipPast("for") {
			a.dynamicOrQuery()
		}
	case "fetch", "move":
		a.usesCursor()
		a.scan(frame{}, nil)
	default:
		return false
	}
	return true
}

// usesCursor moves past a verb. PostgreSQL's cursors outlive the routine that opens them.
func (a *analyzer) usesCursor() {
	if a.family == PostgreSQL {
		a.volatile(bypass.SideEffect)
	}
	a.advance()
}

func (a *analyzer) returned() {
	// A trigger stores the row that it returns.
	unchanged := a.atEnd() || a.tok.is("new", "null") && (a.next.word == ";" || a.next.Kind == End)
	if a.family == PostgreSQL && !unchanged {
		a.add(&a.assigns, Name{Name: "*"})
	}
	if a.procedural && a.family == PostgreSQL && a.accept("query") {
		a.dynamicOrQuery()
		return
	}
	if a.procedural && a.family == PostgreSQL {
		a.accept("next")
	}
	a.expression()
}
