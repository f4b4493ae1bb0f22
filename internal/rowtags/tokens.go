package rowtags

import (
	"sync"
	"unicode/utf8"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// maxTokens bounds the statements that are parsed. A longer one would have too many tags anyway.
const maxTokens = 8192

// role is a set of things that a keyword or a symbol means to the grammar.
type role uint8

const (
	// reserved is for a word that is never taken for a column or an alias, whatever else it means.
	reserved role = 1 << iota
	// clause ends the expression before it.
	clause
	// joining ends the condition of a join.
	joining
	// refused marks a query that reads more than its FROM clauses and column names show.
	refused
	comma
)

type keyword struct {
	text string
	role role
}

var keywords = func() map[string]keyword {
	all := map[string]keyword{}
	for r, words := range map[role][]string{
		clause: {"from", "where", "group", "having", "order", "limit", "offset", "union", "except", "intersect",
			"returning"},
		joining: {"join", "inner", "left", "right", "full", "cross", "on", "using"},
		refused: {"with", "table", "natural", "lateral", "only", "straight_join", "window", "fetch", "for", "into",
			"procedure", "qualify", "against", "tablesample"},
		reserved: {"select", "distinct", "as", "set", "and", "or", "xor", "not", "between", "case", "in", "interval",
			"values", "null", "true", "false", "default", "user", "current_user", "session_user", "system_user",
			"current_role", "current_schema", "current_catalog", "current_date", "current_time",
			"current_timestamp", "localtime", "localtimestamp", "utc_date", "utc_time", "utc_timestamp"},
	} {
		for _, word := range words {
			all[word] = keyword{word, r | reserved}
		}
	}
	return all
}()

func keywordOf(word string) keyword {
	var lower [len("current_timestamp")]byte
	if len(word) > len(lower) {
		return keyword{}
	}
	for i := range len(word) {
		if lower[i] = word[i]; 'A' <= word[i] && word[i] <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return keywords[string(lower[:len(word)])]
}

type token struct {
	sqltext.Token
	// keyword has a keyword in lower case, or a symbol.
	keyword
	// declared is set for the name or the alias of a table in FROM.
	declared bool
	// last is the index of an opening bracket's partner, and of any other token itself.
	last int
}

// word reports whether the token can be an identifier, and name whether it can be nothing else.
func (t *token) word() bool { return t.Kind == sqltext.Word || t.Kind == sqltext.Quoted }
func (t *token) name() bool { return t.word() && t.role == 0 }

// tokens is one statement with balanced brackets. It is pooled: what is kept must be copied out of it.
type tokens struct {
	list         []token
	syntax       sqltext.Syntax
	placeholders int
	// typed has the operands that the parser has matched with a column.
	typed []typedOperands
}

var tokenPool = sync.Pool{New: func() any { return new(tokens) }}

// lex returns the tokens of a statement, or nil if they are not certain or too many.
func lex(st *sqltext.Statement) *tokens {
	ts := tokenPool.Get().(*tokens)
	ts.syntax, ts.placeholders = st.Syntax, 0
	if st.Syntax.Foreign || !ts.read(st.Text) {
		ts.release()
		return nil
	}
	return ts
}

func (ts *tokens) release() {
	clear(ts.list)
	ts.list = ts.list[:0]
	ts.typed = nil
	tokenPool.Put(ts)
}

func (ts *tokens) read(sql string) bool {
	lexer := sqltext.NewLexer(sql, ts.syntax)
	// Until a bracket is closed, its last field links to the one around it.
	open := -1
	for len(ts.list) < maxTokens {
		i := len(ts.list)
		t := token{Token: lexer.Next(), last: i}
		if t.Text == ";" {
			if t.Token = lexer.Next(); t.Kind != sqltext.End {
				return false
			}
		}
		if t.Kind == sqltext.End {
			return open < 0 && !lexer.Conditional()
		}
		if !ts.classify(&t) {
			return false
		}
		switch t.text {
		case "(", "[":
			t.last, open = open, i
		case ")", "]":
			if open < 0 {
				return false
			}
			opener := &ts.list[open]
			open, opener.last = opener.last, i
		}
		ts.list = append(ts.list, t)
	}
	return false
}

// classify finds the meaning of the token that comes next, and reports false if it rules out narrow tags.
func (ts *tokens) classify(t *token) bool {
	before := &token{}
	if n := len(ts.list); n > 0 {
		before = &ts.list[n-1]
	}
	switch t.Kind {
	case sqltext.Word, sqltext.Quoted:
		if t.Kind == sqltext.Word && before.text != "." && before.text != "as" {
			t.keyword = keywordOf(t.Text)
		}
		// Beyond ASCII, servers differ on which names are the same.
		return utf8.RuneCountInString(t.Text) == len(t.Text) && utf8.ValidString(t.Text)
	case sqltext.Punct, sqltext.Operator:
		t.text = t.Text
		switch t.text {
		case ",":
			t.role = comma
		case ".":
			if before.text == "user" {
				before.keyword = keyword{}
			}
			// MySQL lets a name begin with a dot, so another keyword here may be either.
			return before.Kind != sqltext.String && before.role == 0
		case "{":
			return false
		}
	case sqltext.String:
		// SQLite takes a string for a name where it needs one.
		return before.text != "."
	case sqltext.Param:
		ts.placeholders = max(ts.placeholders, t.Arg+1)
		return t.Arg >= 0
	case sqltext.Invalid:
		return false
	case sqltext.End, sqltext.Number, sqltext.Variable:
	}
	return true
}

// cursor is a run of tokens, read from the front.
type cursor struct {
	*tokens
	pos, end int
}

func (ts *tokens) all() cursor { return cursor{ts, 0, len(ts.list)} }

// none stands for the tokens outside a cursor. It is never written.
var none token

func (c *cursor) done() bool { return c.pos >= c.end }

func (c *cursor) at(i int) *token {
	if i < 0 || i >= c.end {
		return &none
	}
	return &c.list[i]
}

func (c *cursor) peek() *token { return c.at(c.pos) }

// skip moves past a token, or a bracket with all that it holds.
func (c *cursor) skip() { c.pos = c.list[c.pos].last + 1 }

// take moves past a sequence of words and symbols if all of it is next.
func (c *cursor) take(sequence ...string) bool {
	for i, want := range sequence {
		if t := c.at(c.pos + i); t.text != want && !t.Is(want) {
			return false
		}
	}
	c.pos += len(sequence)
	return true
}

// group takes a pair of parentheses and returns what is between them.
func (c *cursor) group() (cursor, bool) {
	if c.peek().text != "(" {
		return cursor{}, false
	}
	inner := cursor{c.tokens, c.pos + 1, c.peek().last}
	c.skip()
	return inner, true
}

// until takes the tokens before the first one, outside brackets, that has one of the roles.
func (c *cursor) until(stop role) cursor {
	start := c.pos
	for ; !c.done(); c.skip() {
		t := c.peek()
		function := (t.text == "left" || t.text == "right") && c.at(c.pos+1).text == "("
		if t.role&stop != 0 && !function {
			break
		}
	}
	return cursor{c.tokens, start, c.pos}
}

// item takes the next element of a list, and the comma after it.
func (c *cursor) item() cursor {
	element := c.until(comma)
	c.take(",")
	return element
}

// reference is a chain of up to three names.
type reference struct{ schema, table, name string }

func (c *cursor) reference() (r reference, ok bool) {
	if !c.peek().name() {
		return r, false
	}
	r.name = c.peek().Ident(c.syntax)
	c.pos++
	for r.schema == "" && c.peek().text == "." && c.at(c.pos+1).name() {
		r = reference{r.table, r.name, c.at(c.pos + 1).Ident(c.syntax)}
		c.pos += 2
	}
	return r, true
}

// tableName takes a table's name and its alias, which is the name if none is given.
func (c *cursor) tableName() (name sqltext.Name, alias string, ok bool) {
	start := c.pos
	r, ok := c.reference()
	if !ok || r.schema != "" {
		return name, "", false
	}
	alias = c.alias(r.name)
	for i := start; i < c.pos; i++ {
		c.list[i].declared = true
	}
	return sqltext.Name{Schema: r.table, Name: r.name}, alias, true
}

func (c *cursor) alias(otherwise string) string {
	if c.peek().text == "as" && c.at(c.pos+1).name() {
		c.pos++
	}
	if !c.peek().name() {
		return otherwise
	}
	c.pos++
	return c.at(c.pos - 1).Ident(c.syntax)
}
