package sql

import "github.com/cachedsql/cachedsql/internal/bypass"

// ParseName reads a text that is the name of a table, with or without its schema, and nothing else.
func ParseName(text string, syntax Syntax) (name Name, ok bool) {
	lexer := NewLexer(text, syntax)
	for {
		part := lexer.Next()
		if !part.isIdentifier() || name.Schema != "" {
			return name, false
		}
		name = Name{Schema: name.Name, Name: part.Ident(syntax)}
		next := lexer.Next()
		if next.Text != "." {
			return name, next.Kind == End
		}
	}
}

// A chain is a dotted name such as schema.table.column.
type chain struct {
	parts [6]string
	n     int
	// star is set if it ends in .*
	star bool
}

// part returns the part that is i from the end, or "".
func (c *chain) part(i int) string {
	if i >= c.n {
		return ""
	}
	return c.parts[c.n-1-i]
}

// name returns the last part, with its qualifier.
func (c *chain) name() Name { return Name{c.part(1), c.part(0)} }

// atName reports whether a chain can start at the cursor. Any keyword can be a part of one.
func (p *parser) atName() bool {
	return p.tok.isIdentifier() || p.family == SQLite && p.tok.Kind == String && p.tok.Text[0] == '\''
}

// ident returns the token at the cursor as a part of a name.
func (p *parser) ident() string {
	if p.family == PostgreSQL && p.tok.word != "" {
		return p.tok.word // It is in lower case already, which saves an allocation.
	}
	return p.tok.Ident(p.st.Syntax)
}

// chain reads the dotted name at the cursor.
func (p *parser) chain() (c chain) {
	for {
		c.parts[c.n] = p.ident()
		c.n++
		p.advance()
		// Two dots make a range in PL/pgSQL.
		if p.tok.word != "." || p.next.word == "." {
			return c
		}
		p.advance()
		if !p.atName() {
			c.star = p.accept("*")
			return c
		}
		if c.n == len(c.parts) {
			p.fail()
			return c
		}
	}
}

// addNames records every part of a chain that could be a relation.
func (p *parser) addNames(c *chain) {
	p.addName(&p.names, Name{Name: c.parts[0]})
	for i := 1; i < c.n; i++ {
		p.addName(&p.names, Name{c.parts[i-1], c.parts[i]})
	}
}

// atLabel reports whether an alias or a type can start at the cursor, just after AS or ::.
func (p *parser) atLabel() bool {
	return p.atName() && (p.tok.class&reserved == 0 || p.family == PostgreSQL)
}

// label reads a name that the text defines or takes for a type, and that therefore names no relation or routine.
func (p *parser) label() chain {
	p.tok.asName()
	return p.chain()
}

// typeName reads the name of a type, and the length or the like in parentheses after it.
func (p *parser) typeName() Name {
	c := p.label()
	if p.family == PostgreSQL {
		p.addNames(&c) // A user's type may run a cast function or a domain's check.
	}
	p.mayBeType(c.name())
	p.columnDefinitions()
	return c.name()
}

// columnDefinitions reads a parenthesis, if there is one, in which a name that follows a name is a type.
func (p *parser) columnDefinitions() {
	if p.tok.word == "(" {
		p.list(block{clause: inColumns})
	}
}

// atOperandName reports whether a column or a call starts at the cursor.
func (p *parser) atOperandName() bool {
	if p.tok.class&reserved != 0 {
		return p.next.word == "(" && !p.isSyntax() || p.tok.word == "cast"
	}
	return p.atName()
}

// named reads an operand that starts with a name, and decides from its neighbours what the name stands for.
func (p *parser) named() expr {
	first, before := p.tok, p.prev.word
	followsName := p.afterOperand && before == "" && first.word == ""
	if followsName && p.block.clause == inColumns || before == "tablesample" {
		p.typeName()
		return expr{}
	}
	if p.family == SQLite && first.Text[0] == '"' && p.next.word != "." {
		p.observeString() // SQLite reads it as a string if it names nothing.
	}
	isSyntax := p.next.word == "(" && p.isSyntax()
	c := p.chain()
	p.mayBeType(c.name())
	switch {
	case p.family == SQLite && before == "in":
		// SQLite reads "x IN name" as a query of that table, which may be a virtual one with arguments.
		p.understood = p.understood && p.writing
		if p.tok.word == "(" {
			p.addNames(&c)
			p.call(c.name(), false)
		} else {
			p.table(&c, 0)
		}
		return expr{}
	case p.tok.word == "(":
		if first.class&(structural|reserved) == structural {
			p.notUnderstood() // It may be a clause, as in EXCEPT (SELECT ...).
		}
		return p.call(c.name(), isSyntax)
	}
	p.possibleColumn(&c)
	if first.class&(structural|obscuring) != 0 {
		p.notUnderstood()
	}
	if p.family == PostgreSQL && p.tok.Kind == String {
		p.advance() // The name was the type of this literal.
		return expr{source: &Operand{}}
	}
	return p.reference(&c, first.class&ambiguous == 0)
}

// reference returns the expr for a chain that stands where a column can. Unless certain is set, it may be a keyword.
func (p *parser) reference(c *chain, certain bool) expr {
	if c.n > 1 {
		p.mayCallType(c.part(0))
	}
	switch {
	case c.star && c.n == 1:
		return expr{form: starForm, column: Column{Table: c.part(0), Star: true}}
	case c.star || c.n > 3:
		return expr{}
	case !certain:
		// It keeps its name for the lists in which only a column can stand.
		return expr{column: Column{Name: c.part(0)}}
	}
	return expr{form: columnForm, column: Column{Schema: c.part(2), Table: c.part(1), Name: c.part(0)}}
}

// possibleColumn records a name in an expression. The parser may have missed that a relation is due there.
func (p *parser) possibleColumn(c *chain) {
	p.addNames(c)
	switch last := c.part(0); p.family {
	case PostgreSQL:
		if systemColumns[last] {
			p.volatile(bypass.SystemColumn)
		}
	case MySQL:
		if c.n > 1 && (equalFold(last, "nextval") || equalFold(last, "currval")) {
			p.volatile(bypass.Sequence)
		}
	}
}

// systemColumns are the columns of PostgreSQL that can change without a write.
var systemColumns = setOf("xmin xmax cmin cmax ctid")

// isSyntax reports whether the word at the cursor would be something other than a call if a parenthesis followed.
func (p *parser) isSyntax() bool {
	t, b, before := &p.tok, &p.block, p.prev.word
	switch t.word {
	case "cast":
		return p.family != MySQL || p.next.adjacent // With a space, MySQL looks for a stored function.
	case "sql_buffer_result", "sql_no_cache":
		return before == "select" || before == "distinct"
	case "json_table", "operator":
		return false // The first is syntax only in FROM, and the second only outside it.
	case "first", "next":
		return before == "fetch"
	case "cube", "rollup":
		return b.clause == inGroupBy && p.prev.is("by", ",", "(", "all", "distinct")
	case "insert":
		return b.merges && b.cases == 0 && before == "then"
	case "second":
		return p.afterOperand || before == "to"
	case "value":
		return p.afterOperand || p.family == MySQL && b.inserts.Name != ""
	}
	return t.class&syntax != 0 || t.class&infix != 0 && p.afterOperand
}

// call reads the parenthesis after a name: the arguments of a routine, or syntax that looks like them.
func (p *parser) call(name Name, isSyntax bool) expr {
	var b block
	switch keyword := p.prev.word; {
	case !isSyntax:
		p.addName(&p.calls, name)
	case keyword == "cast":
		return p.castCall()
	case keyword == "columns":
		b.clause = inColumns
	case keyword == "sets" && p.block.clause == inGroupBy:
		b.clause = inGroupBy
	}
	function := name.Name
	if p.family != PostgreSQL {
		function = Lower(function)
	}
	if p.family == MySQL && (function == "found_rows" || function == "row_count") {
		p.effects |= Recalls
	}
	b.typing = p.family == PostgreSQL && tableFunctions[function]
	args := p.listOf(b, p.family == SQLite && sqliteTimeValues[function] != nil)
	if args.operands < clockBelow[p.family][function] {
		p.volatile(bypass.Clock)
	}
	switch p.family {
	case PostgreSQL:
		return expr{source: p.postgresCall(name, &args)}
	case SQLite:
		return expr{source: p.sqliteCall(function, args.items)}
	}
	return expr{}
}

// rowValue stands as the qualifier of f in (expression).f, which may call a function just as t.f may.
const rowValue = "()"

// suffixes reads PostgreSQL's casts, subscripts and fields after an operand.
func (p *parser) suffixes(e expr) expr {
	for {
		switch {
		case p.tok.word == "::":
			p.advance()
			e = p.cast(e)
		case p.tok.word == "[":
			p.list(block{})
			e = expr{}
		case p.tok.word == "." && p.next.isIdentifier():
			p.advance()
			c := p.chain()
			p.possibleColumn(&c)
			p.addName(&p.names, Name{rowValue, c.parts[0]})
			if isTemporal(Name{Name: c.parts[0]}) || isTemporal(Name{Name: c.part(0)}) {
				p.convert(Name{}, opaque) // (x).date means date(x).
			}
			e = expr{}
		case p.tok.word == "." && p.next.word == "*":
			p.skip(2)
			e = expr{}
		default:
			return e
		}
	}
}
