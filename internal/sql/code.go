package sql

import "github.com/cachedsql/cachedsql/internal/bypass"

// program is the state of code from a catalog.
type program struct {
	// code is set for all such code.
	code bool
	// procedural is set once a PL/pgSQL block has begun. Before that, SELECT INTO creates a table.
	procedural bool
	// declaring is set between PL/pgSQL's DECLARE and BEGIN.
	declaring bool
	// locals has MySQL's declared variables and cursors has PL/pgSQL's bound cursors, in lower case.
	locals, cursors nameSet
	newRow          newRow
}

// statementWords has the first word of every statement of the three families.
var statementWords = setOf(`abort alter analyse analyze attach backup begin binlog cache call change check checkpoint
	checksum clone close cluster comment commit copy create deallocate declare delete desc describe detach discard do drop
	end execute explain fetch flush get grant handler help import insert install kill listen load lock merge move notify
	open optimize perform pragma prepare purge reassign refresh reindex release rename repair repack replace reset resignal
	restart return revoke rollback savepoint security set show shutdown signal start stop truncate uninstall unlisten
	unlock update use vacuum with xa`)

// codeOrDefinition reads code, or the CREATE statement that has the code inside it.
func (p *parser) codeOrDefinition() {
	if p.tok.word != "create" || p.family == MySQL {
		p.body()
		return
	}
	p.code = true
	p.definedCode()
	p.endCode()
}

// body reads an expression, a script or a procedural block.
func (p *parser) body() {
	p.code = true
	if p.atBareExpression() {
		p.expressions()
	} else {
		p.codeStatements()
	}
	p.endCode()
}

func (p *parser) endCode() {
	if p.tok.Kind != End || p.declaring {
		p.fail()
	}
}

// atBareExpression reports whether the whole text is one expression or one plain query.
func (p *parser) atBareExpression() bool {
	if p.tok.word == ";" || p.next.word == ";" || p.next.word == ":" {
		return false
	}
	lexer := p.lexer
	for t := lexer.Next(); t.Kind != End; t = lexer.Next() {
		if t.Text == ";" {
			return false
		}
	}
	switch first := p.tok.lowered(); first {
	case "replace", "insert", "truncate":
		return p.next.word == "("
	case "do", "return", "perform", "commit", "rollback":
		return false
	default:
		return !statementWords[first] || p.next.Kind == Operator || p.next.is(".", "is", "and", "like", "between")
	}
}

// definedCode reads the code inside CREATE VIEW, TRIGGER or RULE.
func (p *parser) definedCode() {
	p.acceptAll("create", "or", "replace", "temp", "temporary", "constraint", "recursive", "materialized")
	switch {
	case p.accept("view") && p.skipPast("as"):
		p.queryOrWrite()
	case p.accept("trigger") && p.skipPast("on") && p.atName():
		p.chain()
		p.trigger()
	case p.accept("rule") && p.skipPast("to") && p.atName():
		p.chain()
		p.rule()
	default:
		p.fail()
	}
	p.acceptAll(";")
}

func (p *parser) trigger() {
	body := "execute"
	if p.family == SQLite {
		body = "begin"
	}
	p.skipTo("when", body)
	if p.accept("when") {
		p.expressions(body)
	}
	p.expect(body)
	if p.family == SQLite {
		p.codeStatements()
		return
	}
	p.expect("function", "procedure")
	p.expressions()
}

func (p *parser) rule() {
	if p.accept("where") {
		p.expressions("do")
	}
	p.expect("do")
	p.accept("also", "instead")
	switch {
	case p.accept("nothing"):
	case p.accept("("):
		p.codeStatements()
		p.expect(")")
	default:
		p.statement()
	}
}

// codeStatements reads statements and the control words between them. Nesting does not matter, since every
// branch counts as taken.
func (p *parser) codeStatements() {
	for p.tok.Kind != End && p.tok.word != ")" {
		if p.accept(";") || p.skipLabel() || p.control() {
			continue
		}
		p.codeStatement()
		if !p.atEnd() && p.tok.word != ")" {
			p.fail()
		}
	}
}

// skipLabel moves past <<label>>, label: or a PL/pgSQL option such as #variable_conflict use_column.
func (p *parser) skipLabel() bool {
	switch {
	case p.family == PostgreSQL && p.tok.is("<<", "#"):
		p.advance()
	case p.family != MySQL || p.next.word != ":":
		return false
	}
	p.skip(2)
	return true
}

func (p *parser) atAssignment() bool {
	return p.family == PostgreSQL && (p.atName() || p.tok.Kind == Param) && p.next.is(":=", "=", ".", "[")
}

// control reads a construct that a statement follows with no semicolon between, if there is one at the cursor.
func (p *parser) control() bool {
	word := p.tok.lowered()
	if p.atAssignment() || p.declaring && word != "begin" && word != "declare" {
		return false
	}
	switch word {
	case "begin":
		p.advance()
		p.accept("not")
		if !p.accept("atomic") {
			p.procedural = true
		}
		p.declaring = false
	case "declare":
		return p.declare()
	case "else", "loop", "repeat", "exception":
		p.advance()
	case "if", "elsif", "elseif", "when":
		p.condition("then")
	case "case":
		p.advance()
		p.expressions("when")
	case "while":
		p.condition(p.loopWord())
	case "until":
		p.advance()
		p.expressions("end")
	case "for", "foreach":
		p.advance()
		p.variables()
		if !p.skipPast("in") {
			p.fail()
		}
		p.accept("reverse", "array")
		p.dynamicOrQuery(p.loopWord())
		p.expect(p.loopWord())
	default:
		return false
	}
	return true
}

func (p *parser) loopWord() string {
	if p.family == MySQL {
		return "do"
	}
	return "loop"
}

func (p *parser) condition(end string) {
	p.advance()
	p.expressions(end)
	p.expect(end)
}

// dynamicOrQuery reads what a cursor, a loop or RETURN QUERY runs over.
func (p *parser) dynamicOrQuery(stops ...string) {
	if p.tok.is("execute", "explain", "call", "fetch", "show") {
		p.fail()
	}
	if p.family == PostgreSQL && p.tok.Kind == Word && p.next.word == "(" && p.cursors.has(p.local()) {
		p.advance()
	}
	p.queryOrWrite(stops...)
}

func (p *parser) codeStatement() {
	switch {
	case p.declaring:
		p.declaration()
	case p.atAssignment():
		p.variables()
		p.expressions()
	case p.tok.word == "set" && p.family == MySQL && !p.next.is("statement"):
		p.advance()
		p.mysqlSet()
	case !p.proceduralStatement():
		p.statement()
	}
}

func (p *parser) proceduralStatement() bool {
	switch p.tok.lowered() {
	case "end", "null", "leave", "iterate", "close":
		p.skipRest()
	case "exit", "continue":
		p.expressionAfter("when")
	case "return":
		p.advance()
		p.returned()
	case "perform", "assert", "raise", "signal", "resignal":
		p.advance()
		p.expressions()
	case "prepare":
		p.fail() // A cursor can run it.
	case "get":
		p.volatile(bypass.SideEffect)
		p.expressions()
	case "open":
		p.usesCursor()
		p.advance()
		if p.tok.word == "(" {
			p.expressions()
		} else if p.skipPast("for") {
			p.dynamicOrQuery()
		}
	case "fetch", "move":
		p.usesCursor()
		p.outermost(block{}, nil)
	default:
		return false
	}
	return true
}

// usesCursor moves past a verb. PostgreSQL's cursors outlive the routine that opens them.
func (p *parser) usesCursor() {
	if p.family == PostgreSQL {
		p.volatile(bypass.SideEffect)
	}
	p.advance()
}

func (p *parser) returned() {
	// A trigger stores the row that it returns.
	unchanged := p.atEnd() || p.tok.is("new", "null") && (p.next.word == ";" || p.next.Kind == End)
	if p.family == PostgreSQL && !unchanged {
		p.addName(&p.assigns, Name{Name: "*"})
	}
	if p.procedural && p.family == PostgreSQL && p.accept("query") {
		p.dynamicOrQuery()
		return
	}
	if p.procedural && p.family == PostgreSQL {
		p.accept("next")
	}
	p.expressions()
}
