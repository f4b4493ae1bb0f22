package sqltext

import "github.com/cachedsql/cachedsql/internal/bypass"

// item is a token with what the analyser has looked up about it.
type item struct {
	Token
	// word is a keyword in lower case, or the text of a symbol. It is empty for anything else.
	word     string
	class    class
	volatile bypass.Reason
	// glued is set if nothing stands between it and the token before.
	glued bool
}

// cursor walks the tokens with one of look-ahead, and builds the Shape as it goes.
type cursor struct {
	lexer     Lexer
	tok, next item
	// place counts the tokens read.
	place int
	// prev is the word of the token before tok.
	prev string
	// operand is set if that token ends an operand, so that tok cannot start one.
	operand bool
	// afterItem is set if that token ends an item of a FROM clause.
	afterItem bool
	// invalid is set once an Invalid token or an unclosed parenthesis has been met.
	invalid bool
	shape   shape
}

func (c *cursor) start(lexer Lexer) {
	*c = cursor{lexer: lexer, shape: c.shape[:0]}
	c.advance()
	c.advance()
}

func (c *cursor) advance() {
	switch t := &c.tok; t.Kind {
	case Word:
		// NOT is seen through, so that a NOT LIKE (b) differs from WHERE NOT like(a, b).
		if t.word != "not" {
			c.operand = t.class&leads == 0
		}
	case Punct:
		c.operand = t.word == ")" || t.word == "]"
	default:
		c.operand = t.Kind != Operator
	}
	c.prev, c.afterItem, c.tok = c.tok.word, false, c.next
	c.place++

	end := c.lexer.pos
	n := &c.next
	*n = item{Token: c.lexer.Next()}
	n.glued = c.lexer.pos-len(n.Text) == end
	switch n.Kind {
	case End:
		return
	case Word:
		var buf [maxKeyword]byte
		if k := keywords[c.lexer.syntax.Family][string(foldInto(&buf, n.Text))]; k != nil {
			n.word, n.class, n.volatile = k.word, k.class, k.volatile
		}
	case Punct, Operator:
		n.word = n.Text
	case Invalid:
		c.invalid = true
	}
	c.shape.add(n)
}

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
func (t *item) mayName() bool { return t.Kind == Quoted || t.Kind == Word && t.class&reserved == 0 }

// lowered returns a word in lower case, a symbol as it is, and nothing for other tokens.
func (t *item) lowered() string {
	if t.word == "" && t.Kind == Word {
		return Lower(t.Text)
	}
	return t.word
}

// accept moves past the token if it is one of words.
func (c *cursor) accept(words ...string) bool {
	found := c.tok.is(words...)
	if found {
		c.advance()
	}
	return found
}

// acceptAll moves past any run of words.
func (c *cursor) acceptAll(words ...string) {
	for c.tok.is(words...) {
		c.advance()
	}
}

func (c *cursor) atEnd() bool { return c.tok.Kind == End || c.tok.word == ";" }

// afterNext returns the token that follows next.
func (c *cursor) afterNext() Token {
	lexer := c.lexer
	return lexer.Next()
}

// skipTo moves to the first of words outside parentheses and reports true, or else to the statement's end.
func (c *cursor) skipTo(words ...string) bool {
	depth := 0
	for ; !c.atEnd(); c.advance() {
		switch {
		case depth == 0 && c.prev != "." && c.tok.is(words...):
			return true
		case c.tok.word == "(":
			depth++
		case c.tok.word == ")" && depth == 0:
			return false
		case c.tok.word == ")":
			depth--
		}
	}
	c.invalid = c.invalid || depth > 0
	return false
}

// skipPast is skipTo that also moves past the word.
func (c *cursor) skipPast(words ...string) bool {
	return c.skipTo(words...) && c.accept(words...)
}
