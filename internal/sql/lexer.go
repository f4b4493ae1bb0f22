package sql

import (
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Lexer splits text into tokens. A copy of a Lexer goes on from the same place by itself.
type Lexer struct {
	text   string
	pos    int
	syntax Syntax

	// args counts the placeholders so far. Once argsUnsure is set, it no longer gives their positions.
	args       int
	argsUnsure bool
	// nameEnd is where the last identifier ended. MySQL reads digits after "name." as another name.
	nameEnd int

	// closeAt is where the */ of the open executable comment stands, or zero.
	closeAt int
	// executables counts the executable comments met. Bit n of omit has the nth one skipped.
	executables int
	omit        uint

	// notes, if not nil, collects what comments say.
	notes *notes
}

// NewLexer returns a Lexer at the start of text.
func NewLexer(text string, syntax Syntax) Lexer {
	return Lexer{text: text, syntax: syntax, nameEnd: -2}
}

// Tokens returns the tokens of a text, without End. It is for text that a server prints and that is no statement,
// such as a line of SHOW GRANTS. What there is to know about a statement belongs in Statement.
func Tokens(text string, syntax Syntax) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		lexer := NewLexer(text, syntax)
		for t := lexer.Next(); t.Kind != End; t = lexer.Next() {
			if !yield(t) {
				return
			}
		}
	}
}

// Conditional reports whether an executable comment has been entered. Its tokens are returned like any
// others, though the server may skip them.
func (l *Lexer) Conditional() bool { return l.executables > 0 }

// Next returns the next token, skipping space and comments. After the last one it returns End for ever.
func (l *Lexer) Next() Token {
	ok := l.skipBlank()
	start := l.pos
	t := Token{Kind: Invalid}
	switch {
	case start == len(l.text):
		return Token{}
	case ok:
		t.Kind = l.scan()
	}
	// A token across the */ of an executable comment is split one way by servers that run the comment and
	// another way by those that skip it.
	if t.Kind == Invalid || l.closeAt != 0 && l.pos > l.closeAt {
		t.Kind, l.pos, l.closeAt = Invalid, len(l.text), 0
	}
	t.Text = l.text[start:l.pos]
	switch t.Kind {
	case Word, Quoted:
		l.nameEnd = l.pos
	case Param:
		t.Arg = l.position(t.Text)
	}
	return t
}

// at returns the byte at i, or zero past the end.
func (l *Lexer) at(i int) byte {
	if i < len(l.text) {
		return l.text[i]
	}
	return 0
}

// span returns the end of the run of bytes in a class that starts at i.
func (l *Lexer) span(i int, in func(byte) bool) int {
	for i < len(l.text) && in(l.text[i]) {
		i++
	}
	return i
}

// scan moves past the token at l.pos.
func (l *Lexer) scan() TokenKind {
	c, family := l.text[l.pos], l.syntax.Family
	switch {
	case startsWord(c):
		return l.wordOrPrefix()
	case isDigit(c):
		return l.number()
	}
	switch c {
	case '.':
		if isDigit(l.at(l.pos+1)) && (family != MySQL || l.nameEnd != l.pos) {
			return l.number()
		}
		fallthrough
	case '(', ')', ',', ']':
		l.pos++
		return Punct
	case ';':
		// SQLite numbers each statement's placeholders afresh.
		l.argsUnsure = l.argsUnsure || family == SQLite
		l.pos++
		return Punct
	case '[':
		if family == SQLite {
			return l.until(l.pos+1, "]", Quoted)
		}
		l.pos++
		return Punct
	case '\'':
		return l.stringFrom(l.pos, l.syntax.BackslashEscapes && family != SQLite)
	case '"':
		if family == MySQL && !l.syntax.ANSIQuotes {
			return l.stringFrom(l.pos, l.syntax.BackslashEscapes)
		}
		return l.quoted(l.pos, false, Quoted)
	}
	switch {
	case family == PostgreSQL:
		return l.postgresSymbol(c)
	case c == '`':
		return l.quoted(l.pos, false, Quoted)
	case family == MySQL:
		return l.mysqlSymbol(c)
	}
	return l.sqliteSymbol(c)
}

func (l *Lexer) wordOrPrefix() TokenKind {
	family := l.syntax.Family
	c, next := lower(l.text[l.pos]), l.at(l.pos+1)
	switch {
	case next == '\'' && !l.afterMySQLQualifier():
		switch {
		case c == 'x', c == 'b' && family != SQLite:
			return l.stringFrom(l.pos+1, false)
		case c == 'n' && family != SQLite:
			return l.stringFrom(l.pos+1, l.syntax.BackslashEscapes)
		case c == 'e' && family == PostgreSQL:
			return l.stringFrom(l.pos+1, true)
		}
	case next == '&' && c == 'u' && family == PostgreSQL:
		switch l.at(l.pos + 2) {
		case '\'':
			return l.stringFrom(l.pos+2, false)
		case '"':
			return Invalid // The name depends on a UESCAPE clause that follows it.
		}
	}
	return l.word()
}

func (l *Lexer) word() TokenKind {
	text, i, bits := l.text, l.pos, byte(0)
	for ; i < len(text) && inWord(text[i]); i++ {
		bits |= text[i]
	}
	// In a single-byte encoding, some of the high bytes are spaces.
	if bits >= utf8.RuneSelf && !utf8.ValidString(text[l.pos:i]) {
		return Invalid
	}
	l.pos = i
	return Word
}

func (l *Lexer) afterMySQLQualifier() bool {
	return l.syntax.Family == MySQL && l.nameEnd == l.pos-1 && l.text[l.nameEnd] == '.'
}

func (l *Lexer) number() TokenKind {
	if l.afterMySQLQualifier() {
		return l.word()
	}
	mysql := l.syntax.Family == MySQL
	digit := isDigit
	if !mysql {
		digit = func(c byte) bool { return isDigit(c) || c == '_' }
	}
	i, whole := l.radixEnd(), true
	if i == 0 {
		i = l.span(l.pos, digit)
		if l.at(i) == '.' && l.at(i+1) != '.' {
			i, whole = l.span(i+1, digit), false
		}
		if lower(l.at(i)) == 'e' {
			j := i + 1
			if l.at(j) == '+' || l.at(j) == '-' {
				j++
			}
			switch {
			case isDigit(l.at(j)):
				i, whole = l.span(j, digit), false
			case !whole:
				return Invalid // Some servers drop such an e, as in 1.e(x).
			}
		}
	}
	switch {
	case inWord(l.at(i)) && !mysql:
		return Invalid
	case inWord(l.at(i)) && whole:
		return l.word()
	}
	l.pos = i
	return Number
}

// radixEnd returns the end of a number such as 0x1f at l.pos, or zero if there is none.
func (l *Lexer) radixEnd() int {
	if l.text[l.pos] != '0' || !isHex(l.at(l.pos+2)) {
		return 0
	}
	radix := l.text[l.pos+1]
	if l.syntax.Family != MySQL {
		radix = lower(radix)
	}
	switch {
	case radix == 'x':
		return l.span(l.pos+2, isHex)
	case radix == 'b' && l.syntax.Family != SQLite:
		return l.span(l.pos+2, func(c byte) bool { return c == '0' || c == '1' })
	case radix == 'o' && l.syntax.Family == PostgreSQL:
		return l.span(l.pos+2, isDigit)
	}
	return 0
}

func (l *Lexer) postgresSymbol(c byte) TokenKind {
	switch next := l.at(l.pos + 1); {
	case c == '$' && isDigit(next):
		l.pos = l.span(l.pos+1, isDigit)
		if inWord(l.at(l.pos)) {
			return Invalid
		}
		return Param
	case c == '$':
		end := l.span(l.pos+1, func(c byte) bool { return c != '$' && inWord(c) })
		if l.at(end) != '$' {
			return Invalid
		}
		return l.until(end+1, l.text[l.pos:end+1], String)
	case c == ':':
		l.pos++
		if next == ':' || next == '=' {
			l.pos++
		}
		return Operator
	}
	return l.postgresOperator()
}

// postgresOperator takes the longest run of symbols, less the final signs of one made of standard symbols.
func (l *Lexer) postgresOperator() TokenKind {
	i, standard := l.pos, true
	for ; strings.IndexByte("=<>*+-/~!@#%^&|`?", l.at(i)) >= 0; i++ {
		if rest := l.text[i:]; strings.HasPrefix(rest, "--") || strings.HasPrefix(rest, "/*") {
			break
		}
		if i-l.pos == maxPostgresName {
			return Invalid
		}
		standard = standard && strings.IndexByte("=<>*+-/", l.text[i]) >= 0
	}
	if i == l.pos {
		return Invalid
	}
	for standard && i > l.pos+1 && (l.text[i-1] == '+' || l.text[i-1] == '-') {
		i--
	}
	l.pos = i
	return Operator
}

func (l *Lexer) mysqlSymbol(c byte) TokenKind {
	switch c {
	case '?':
		l.pos++
		return Param
	case '$':
		start := l.pos
		if l.word() == Invalid || strings.Contains(l.text[start+1:l.pos], "$") {
			return Invalid // It is a name on MariaDB, and a dollar quote on MySQL 8.4.
		}
		return Word
	case '@':
		i := l.pos + 1
		if l.at(i) == '@' {
			i++
		}
		if q := l.at(i); q == '\'' || q == '"' || q == '`' {
			escapes := l.syntax.BackslashEscapes && (q == '\'' || q == '"' && !l.syntax.ANSIQuotes)
			return l.quoted(i, escapes, Variable)
		}
		l.pos = l.span(i, func(c byte) bool { return inWord(c) || c == '.' })
		return Variable
	}
	return l.fixedOperator("=<>*+-/~!%^&|:{}", "<=>", "->>", "<=", ">=", "<>", "!=", "<<", ">>", "||", "&&", ":=", "->")
}

func (l *Lexer) sqliteSymbol(c byte) TokenKind {
	switch c {
	case '?':
		l.pos = l.span(l.pos+1, isDigit)
		return Param
	case ':', '@', '$':
		end := l.span(l.pos+1, inWord)
		// Tcl's forms $a(b) and $a::b can take in quotes, in builds that have them.
		if end == l.pos+1 || l.at(end) == '(' || l.at(end) == ':' {
			return Invalid
		}
		l.pos = end
		return Param
	}
	return l.fixedOperator("=<>*+-/~%&|", "->>", "<=", ">=", "<>", "!=", "==", "<<", ">>", "||", "->")
}

// fixedOperator takes the first of long that matches, or else one of the bytes in short.
func (l *Lexer) fixedOperator(short string, long ...string) TokenKind {
	if next := l.at(l.pos + 1); next != ' ' && !inWord(next) {
		for _, op := range long {
			if strings.HasPrefix(l.text[l.pos:], op) {
				l.pos += len(op)
				return Operator
			}
		}
	}
	if strings.IndexByte(short, l.text[l.pos]) < 0 {
		return Invalid
	}
	l.pos++
	return Operator
}

// position returns the index of the argument that a placeholder takes, or -1.
func (l *Lexer) position(param string) int {
	if param == "?" {
		l.args++
		if l.argsUnsure {
			return -1
		}
		return l.args - 1
	}
	n, err := strconv.ParseInt(param[1:], 10, 32)
	numbered := err == nil && param[1] != '0'
	if l.syntax.Family == SQLite && (param[0] != '?' || !numbered) {
		// SQLite gives each new name the next free number. Only the driver reads $2 as the second argument.
		l.argsUnsure = true
		numbered = numbered && param[0] == '$'
	}
	if !numbered || l.argsUnsure && param[0] == '?' {
		return -1
	}
	l.args = max(l.args, int(n))
	return int(n) - 1
}
