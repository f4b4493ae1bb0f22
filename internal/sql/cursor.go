package sql

// An item is a token with what the parser has looked up about it.
type item struct {
	Token
	// word is a keyword in lower case, or the text of a symbol. It is empty for anything else.
	word  string
	class class
	// adjacent is set if no space or comment stands between it and the token before.
	adjacent bool
}

// A cursor is the parser's place in the text. The parser never goes back.
type cursor struct {
	lexer Lexer
	// tok is the token at the cursor, between prev and next.
	prev, tok, next item
	// position counts the tokens that have been passed.
	position int
	// afterOperand is set if prev ends an operand, so that tok cannot start one.
	afterOperand bool
	// invalid is set by a fault that makes the statement Unknown at the end of the reading: an Invalid token, an
	// unclosed parenthesis, or a list that is past its bound.
	invalid bool
	shape   shape
}

func (p *parser) start(lexer Lexer) {
	p.cursor = cursor{lexer: lexer, shape: p.shape[:0]}
	p.shift()
	p.shift()
}

// advance moves past the token at the cursor. Every token goes through here, so the facts that observe draws
// from single tokens do not depend on which rule of the grammar reads them.
func (p *parser) advance() {
	p.observe()
	switch t := &p.tok; t.Kind {
	case Word:
		// NOT is seen through, so that a NOT LIKE (b) differs from WHERE NOT like(a, b).
		if t.word != "not" {
			p.afterOperand = t.class&prefix == 0
		}
	case Punct:
		p.afterOperand = t.word == ")" || t.word == "]"
	case Operator:
		p.afterOperand = p.atStar()
	default:
		p.afterOperand = true
	}
	p.position++
	p.shift()
}

// shift brings in one more token from the lexer.
func (p *parser) shift() {
	p.prev, p.tok = p.tok, p.next
	end := p.lexer.pos
	n := &p.next
	*n = item{Token: p.lexer.Next()}
	n.adjacent = p.lexer.pos-len(n.Text) == end
	switch n.Kind {
	case Word:
		var buf [maxKeyword]byte
		k := keywords[p.family][string(foldInto(&buf, n.Text))]
		n.word, n.class = k.word, k.class
	case Punct, Operator:
		n.word = n.Text
	case Invalid:
		p.invalid = true
	}
	if n.Kind != End {
		p.shape.add(n)
	}

	// A keyword that is part of a dotted name is only a name. MySQL lets a name begin with a dot, so a reserved
	// word must touch the dot after it.
	qualifies := n.word == "." && (p.tok.class&reserved == 0 || n.adjacent)
	if p.tok.Kind == Word && (p.prev.word == "." || qualifies) {
		p.understood = p.understood && (p.prev.word == "." || p.tok.class&reserved == 0)
		p.tok.asName()
	}
}

// asName makes a keyword an ordinary word.
func (t *item) asName() { t.word, t.class = "", t.class&(textType|formatted) }

// is reports whether the token is one of the symbols or unquoted words, keyword or not.
func (t *item) is(words ...string) bool {
	for _, word := range words {
		if t.word == word || t.word == "" && t.Is(word) {
			return true
		}
	}
	return false
}

// mayName reports whether the token can be an unqualified name.
func (t *item) mayName() bool { return t.isIdentifier() && t.class&reserved == 0 }

// startsQuery reports whether the token is a word that only a query begins with.
func (t *item) startsQuery() bool { return t.is("select", "with", "values", "table") }

// lowered returns a word in lower case, a symbol as it is, and nothing for other tokens.
func (t *item) lowered() string {
	if t.word == "" && t.Kind == Word {
		return Lower(t.Text)
	}
	return t.word
}

// accept moves past the token if it is one of words.
func (p *parser) accept(words ...string) bool {
	found := p.tok.is(words...)
	if found {
		p.advance()
	}
	return found
}

// acceptAll moves past any run of words.
func (p *parser) acceptAll(words ...string) {
	for p.tok.is(words...) {
		p.advance()
	}
}

// expect is accept for a token that must be there.
func (p *parser) expect(words ...string) {
	if !p.accept(words...) {
		p.fail()
	}
}

// skip moves past n tokens.
func (p *parser) skip(n int) {
	for range n {
		p.advance()
	}
}

// atEnd reports whether the statement is over.
func (c *cursor) atEnd() bool { return c.tok.Kind == End || c.tok.word == ";" }

// atStar reports whether the token is the * that stands for columns, rather than for a product.
func (c *cursor) atStar() bool { return c.tok.word == "*" && !c.afterOperand }

// mayFollowOperand is afterOperand for a caller that must not miss an operator. A keyword that is not reserved,
// such as value or range, may be a column.
func (c *cursor) mayFollowOperand() bool {
	return c.afterOperand || c.prev.mayName() || c.prev.word == "not"
}

// afterNext returns the token that follows next.
func (c *cursor) afterNext() Token {
	lexer := c.lexer
	return lexer.Next()
}

// skipTo moves to the first of words outside parentheses and reports true, or else to the statement's end.
func (p *parser) skipTo(words ...string) bool {
	depth := 0
	for ; !p.atEnd(); p.advance() {
		switch {
		case depth == 0 && p.prev.word != "." && p.tok.is(words...):
			return true
		case p.tok.word == "(":
			depth++
		case p.tok.word == ")" && depth == 0:
			return false
		case p.tok.word == ")":
			depth--
		}
	}
	p.invalid = p.invalid || depth > 0
	return false
}

// skipPast is skipTo that also moves past the word.
func (p *parser) skipPast(words ...string) bool {
	return p.skipTo(words...) && p.accept(words...)
}

// skipRest moves to the end of a statement whose remainder does not matter.
func (p *parser) skipRest() { p.skipTo() }
