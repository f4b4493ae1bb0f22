package sql

import "strings"

// notes is what the comments of a text say.
type notes struct {
	hints Hints
	// setsVariable is set by an optimizer hint that changes a setting for one statement.
	setsVariable bool
}

const byteOrderMark = "\xef\xbb\xbf"

// skipBlank moves past space and comments. It stops at a malformed comment and reports false.
func (l *Lexer) skipBlank() bool {
	family := l.syntax.Family
	for l.pos < len(l.text) {
		c, ok := l.text[l.pos], true
		switch {
		case isSpace(c):
			l.pos++
		case c > '/' && c != byteOrderMark[0]:
			return true
		case c == '#' && family == MySQL, c == '-' && l.startsLineComment():
			ok = l.skipComment(l.lineEnd(l.pos))
		case c == '/' && l.at(l.pos+1) == '*':
			ok = l.blockComment()
		case c == '*' && l.closeAt == l.pos && l.closeAt != 0:
			l.pos, l.closeAt = l.pos+2, 0
		case family == SQLite && strings.HasPrefix(l.text[l.pos:], byteOrderMark):
			l.pos += len(byteOrderMark)
		default:
			return true
		}
		if !ok {
			return false
		}
	}
	return true
}

// startsLineComment judges the dash at l.pos. MySQL wants a space or a control character after the two.
func (l *Lexer) startsLineComment() bool {
	after := l.at(l.pos + 2)
	return l.at(l.pos+1) == '-' && (l.syntax.Family != MySQL || after <= ' ' || after == 0x7f)
}

func (l *Lexer) lineEnd(i int) int {
	postgres := l.syntax.Family == PostgreSQL
	return l.span(i, func(c byte) bool { return c != '\n' && (c != '\r' || !postgres) })
}

func (l *Lexer) blockComment() bool {
	if l.syntax.Family == PostgreSQL {
		return l.nestedComment()
	}
	body, _, closed := strings.Cut(l.text[l.pos+2:], "*/")
	switch {
	case !closed:
		return false
	case l.syntax.Family == MySQL && (strings.HasPrefix(body, "!") || strings.HasPrefix(body, "M!")):
		return l.enterExecutable(body)
	case l.syntax.Family == MySQL && strings.HasPrefix(body, "+") && !quotesBalance(body):
		return false // MySQL's hint parser may take the */ as quoted, and MariaDB does not
	}
	return l.skipComment(l.pos + len(body) + len("/**/"))
}

func quotesBalance(s string) bool {
	var open byte
	for i := range len(s) {
		switch c := s[i]; {
		case c == open:
			open = 0
		case open == 0 && (c == '\'' || c == '"' || c == '`'):
			open = c
		}
	}
	return open == 0
}

func (l *Lexer) nestedComment() bool {
	depth := 0
	for i := l.pos; i+1 < len(l.text); i++ {
		switch l.text[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			i++
			depth--
			if depth == 0 {
				return l.skipComment(i + 1)
			}
		}
	}
	return false
}

// enterExecutable moves past the opening and the version number of the executable comment at l.pos.
func (l *Lexer) enterExecutable(body string) bool {
	closeAt := l.pos + 2 + len(body)
	// A server that skips the comment lets another nest in it.
	if strings.Contains(l.text[l.pos+2:closeAt+1], "/*") || strings.IndexByte(body, 0) >= 0 {
		return false
	}
	start := l.pos + 3 + strings.IndexByte(body, '!')
	switch end := l.span(start, isDigit); {
	case end-start > 6, end-start == 6 && inWord(l.at(end)):
		return false // Servers differ on where the version ends.
	case end-start >= 5:
		start = end
	}
	l.note(body)
	l.pos, l.closeAt = start, closeAt
	if l.omit>>l.executables&1 != 0 {
		l.pos = closeAt
	}
	l.executables++
	l.argsUnsure = true
	return true
}

func (l *Lexer) skipComment(end int) bool {
	comment := l.text[l.pos:end]
	if l.closeAt != 0 && end > l.closeAt || strings.IndexByte(comment, 0) >= 0 {
		return false
	}
	l.note(comment)
	l.pos = end
	return true
}

func (l *Lexer) note(comment string) {
	if l.notes == nil {
		return
	}
	l.notes.hints.read(comment)
	// pg_hint_plan spells it Set(name value).
	setter := "set_var"
	if l.syntax.Family == PostgreSQL {
		setter = "set"
	}
	if strings.HasPrefix(comment, "/*+") && containsFold(comment, setter) {
		l.notes.setsVariable = true
	}
}
