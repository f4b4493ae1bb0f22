package sql

import "strings"

// stringFrom moves past a string whose opening quote is at i.
func (l *Lexer) stringFrom(i int, escapes bool) TokenKind {
	for {
		if l.quoted(i, escapes, String) == Invalid {
			return Invalid
		}
		if l.syntax.Family != PostgreSQL {
			return String
		}
		// A continuation keeps the escape rules of the first part, so it cannot be a token of its own.
		i = l.continuation(l.pos)
		if i == 0 {
			return String
		}
	}
}

// continuation returns the place of a quote that follows i after a line break, or zero.
func (l *Lexer) continuation(i int) int {
	for broken := false; ; i++ {
		switch c := l.at(i); {
		case c == '\n' || c == '\r':
			broken = true
		case c == '-' && l.at(i+1) == '-':
			i = l.lineEnd(i) - 1
		case c == '\'' && broken:
			return i
		case !isSpace(c):
			return 0
		}
	}
}

// quoted moves past the text between the quote at i and its partner.
func (l *Lexer) quoted(i int, escapes bool, kind TokenKind) TokenKind {
	text, quote := l.text, l.text[i]
	for i++; i < len(text); i++ {
		switch c := text[i]; {
		case c == quote && l.at(i+1) != quote:
			return l.finish(i+1, kind)
		case c == quote, c == '\\' && escapes:
			i++
		}
	}
	return Invalid
}

// until moves past the first closer at or after i.
func (l *Lexer) until(i int, closer string, kind TokenKind) TokenKind {
	n := strings.Index(l.text[i:], closer)
	if n < 0 {
		return Invalid
	}
	return l.finish(i+n+len(closer), kind)
}

// finish ends a quoted token. Except in a MySQL string, a NUL ends the text or is refused.
func (l *Lexer) finish(end int, kind TokenKind) TokenKind {
	if (l.syntax.Family != MySQL || kind != String) && strings.IndexByte(l.text[l.pos:end], 0) >= 0 {
		return Invalid
	}
	l.pos = end
	return kind
}
