package sql

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// stringValue returns what a string literal of PostgreSQL or SQLite stands for, exactly enough for Clock.
func stringValue(literal string, syntax Syntax) string {
	if syntax.Family == PostgreSQL {
		return postgresValue(literal, syntax)
	}
	body := literal[1 : len(literal)-1]
	if lower(literal[0]) != 'x' {
		return body
	}
	// SQLite's date functions read a blob as text.
	blob, _ := hex.DecodeString(cut(body[1:], maxKeyword)) // The server refuses a malformed one.
	return string(blob)
}

// postgresValue is exact as far as ASCII letters go.
func postgresValue(literal string, syntax Syntax) string {
	if literal[0] == '$' {
		tag := strings.IndexByte(literal[1:], '$') + 2
		return literal[tag : len(literal)-tag]
	}
	open := strings.IndexByte(literal, '\'')
	body := literal[open+1 : len(literal)-1]
	if strings.IndexByte(body, '\'') < 0 && strings.IndexByte(body, '\\') < 0 {
		return body
	}
	prefix := lower(literal[0])
	escapes := prefix == 'e' || prefix == 'u' || syntax.BackslashEscapes
	l := NewLexer(literal[:len(literal)-1], syntax)
	value := make([]byte, 0, len(body))
	for i := open + 1; i < len(l.text); i++ {
		switch c := l.text[i]; {
		case c == '\'' && l.at(i+1) == '\'':
			value = append(value, c)
			i++
		case c == '\'':
			i = max(i, l.continuation(i+1))
		case c == '\\' && escapes && i+1 < len(l.text):
			c, n := unescape(l.text[i+1:], prefix == 'u')
			value = append(value, c)
			i += n
		default:
			value = append(value, c)
		}
	}
	return string(value)
}

// unescape reads the escape whose backslash came just before s, and returns the low byte and the length.
func unescape(s string, unicode bool) (byte, int) {
	skip, width, base, digit := 1, 0, 16, isHex
	switch c := s[0]; {
	case unicode && c == '+':
		width = 6
	case unicode:
		skip, width = 0, 4
	case c == 'x':
		width = 2
	case c == 'u':
		width = 4
	case c == 'U':
		width = 8
	case c-'0' < 8:
		skip, width, base, digit = 0, 3, 8, func(c byte) bool { return c-'0' < 8 }
	case strings.IndexByte("bfnrtv", c) >= 0:
		return ' ', 1
	}
	digits, _ := leading(s[skip:min(len(s), skip+width)], digit)
	if digits == "" {
		return s[0], 1
	}
	code, _ := strconv.ParseUint(digits, base, 32) // at most eight digits of the base
	return byte(code & 0xff), skip + len(digits)
}
