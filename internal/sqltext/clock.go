package sqltext

import (
	"strconv"
	"strings"
)

// Clock reports whether the server may take the string s for the current time, or for the local time zone
// of the machine. Prose that only contains such a word does not count.
func Clock(s string, f Family) bool {
	switch f {
	case PostgreSQL:
		return postgresClock(s)
	case SQLite:
		s, _, _ = strings.Cut(s, "\x00")
		s = strings.TrimSpace(s)
		return len(s) <= len("subsecond") && sqliteClockWords[toLower(s)]
	}
	return false
}

var sqliteClockWords = setOf("now localtime utc subsec subsecond")

// dateWords may stand beside a clock word in a date. So may one time zone.
var dateWords = setOf(`at on t z am pm ad bc dst allballs zulu j jd julian y m d h mm s
	sun sunday mon monday tue tues tuesday wed weds wednesday thu thur thurs thursday fri friday sat saturday`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// postgresClock judges each element of an array, range or row by itself. Their parsers drop quotes and
// backslashes, even inside a word.
func postgresClock(s string) bool {
	if !strings.ContainsAny(s, "wWyY") {
		return false
	}
	_, s = leading(s, isSpace)
	if s == "" || strings.IndexByte("{[(", s[0]) < 0 {
		return clockDate(s)
	}
	s = unquoteElements.Replace(s)
	for element := range strings.SplitSeq(s, ",") {
		if clockDate(element) {
			return true
		}
	}
	return false
}

var unquoteElements = strings.NewReplacer(`"`, "", `\`, "")

// clockDate reports whether s has a clock word and, besides numbers and dateWords, at most a time zone.
// Any one word may be a zone, since servers can define abbreviations; but none may stand beside "now".
func clockDate(s string) bool {
	var now, day bool
	others := 0
	for s != "" && others < 2 {
		var word string
		_, s = leading(s, func(c byte) bool { return !isLetter(c) })
		word, s = leading(s, isLetter)
		switch {
		case equalFold(word, "now"):
			now = true
		case equalFold(word, "today"), equalFold(word, "tomorrow"), equalFold(word, "yesterday"):
			day = true
		case word != "" && !isDateWord(word):
			others++
			// The rest of a zone such as America/Port-au-Prince or EST5EDT.
			_, s = leading(s, func(c byte) bool { return inWord(c) || strings.IndexByte("/+-.:", c) >= 0 })
		}
	}
	return now && others == 0 || day && others < 2
}

func isDateWord(word string) bool {
	var buf [maxKeyword]byte
	return dateWords[string(foldInto(&buf, word))]
}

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

// postgresValue returns what a string literal stands for, exactly as far as ASCII letters go.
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
