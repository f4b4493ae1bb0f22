package sql

import (
	"strings"
	"unicode/utf8"
)

// TokenKind is a class of tokens.
type TokenKind uint8

// The classes of tokens.
const (
	// End follows the last token.
	End TokenKind = iota
	// Word is a keyword or an unquoted identifier.
	Word
	// Quoted is a quoted identifier. SQLite reads "x" as a string if it names nothing.
	Quoted
	// String is a string literal with its prefix and, on PostgreSQL, its continuation lines.
	String
	// Number has no sign.
	Number
	// Param is a placeholder.
	Param
	// Variable is MySQL's @name or @@name.
	Variable
	// Operator is any symbol that is not Punct.
	Operator
	// Punct is one of ( ) , ; . [ ]
	Punct
	// Invalid is the rest of a text that the server would refuse, or that servers may split in different ways.
	Invalid
)

// Token is a piece of SQL text.
type Token struct {
	Kind TokenKind
	// Text is a slice of the input, quotes included.
	Text string
	// Arg is the zero-based position of a Param's argument, or -1 if that is not certain.
	Arg int
}

// maxPostgresName is the number of bytes that PostgreSQL keeps of an identifier.
const maxPostgresName = 63

// Is reports whether t is the unquoted keyword, which must be given in lower case.
func (t Token) Is(keyword string) bool {
	return t.Kind == Word && equalFold(t.Text, keyword)
}

// isIdentifier reports whether t is a word or a quoted identifier.
func (t Token) isIdentifier() bool { return t.Kind == Word || t.Kind == Quoted }

// Ident returns a Word or a Quoted token as a part of a Name.
func (t Token) Ident(syntax Syntax) string {
	s := t.Text
	switch {
	case t.Kind != Word && len(s) >= 2:
		quote := s[:1]
		s = s[1 : len(s)-1]
		if quote != "[" && strings.Contains(s, quote) {
			s = strings.ReplaceAll(s, quote+quote, quote)
		}
	case syntax.Family == PostgreSQL:
		s = Lower(s)
	}
	if syntax.Family == PostgreSQL {
		return cut(s, maxPostgresName)
	}
	return s
}

// Plain returns the value of a String that has no prefix, backslash, doubled quote or continuation.
func (t Token) Plain() (string, bool) {
	if t.Kind != String || len(t.Text) < 2 || t.Text[0] != '\'' && t.Text[0] != '"' {
		return "", false
	}
	s := t.Text[1 : len(t.Text)-1]
	if strings.IndexByte(s, t.Text[0]) >= 0 || strings.IndexByte(s, '\\') >= 0 {
		return "", false
	}
	return s, true
}

// cut shortens s to at most n bytes without splitting a character.
func cut(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// The servers fold only ASCII letters in keywords, where package strings would also match the Kelvin sign to k.

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

// Lower puts the ASCII letters of s in lower case, as PostgreSQL and SQLite do to names.
func Lower(s string) string {
	for i := range len(s) {
		if s[i]-'A' < 26 {
			b := []byte(s)
			for ; i < len(b); i++ {
				b[i] = lower(b[i])
			}
			return string(b)
		}
	}
	return s
}

func equalFold(s, lowered string) bool {
	if len(s) != len(lowered) {
		return false
	}
	for i := range len(s) {
		if lower(s[i]) != lowered[i] {
			return false
		}
	}
	return true
}

func hasPrefixFold(s, lowered string) bool {
	return len(s) >= len(lowered) && equalFold(s[:len(lowered)], lowered)
}

func containsFold(s, lowered string) bool {
	for i := 0; i+len(lowered) <= len(s); i++ {
		if lower(s[i]) == lowered[0] && hasPrefixFold(s[i:], lowered) {
			return true
		}
	}
	return false
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
func isSpace(c byte) bool  { return c == ' ' || c-'\t' < 5 }
func isHex(c byte) bool    { return isDigit(c) || c|0x20-'a' < 6 }

func startsWord(c byte) bool { return isLetter(c) || c == '_' || c >= utf8.RuneSelf }
func inWord(c byte) bool     { return wordBytes[c] }

var wordBytes = func() (set [256]bool) {
	for i := range set {
		set[i] = startsWord(byte(i)) || isDigit(byte(i)) || i == '$'
	}
	return set
}()

// maxKeyword is longer than any word that is looked up.
const maxKeyword = 32

// foldInto returns the start of word in lower case, for a map look-up that does not allocate.
func foldInto(buf *[maxKeyword]byte, word string) []byte {
	n := min(len(word), len(buf))
	for i := range n {
		buf[i] = lower(word[i])
	}
	return buf[:n]
}
