package sql

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func tokens(text string, syntax Syntax) (all []Token) {
	l := NewLexer(text, syntax)
	for t := l.Next(); t.Kind != End; t = l.Next() {
		all = append(all, t)
	}
	return all
}

func TestLexerSplitsAsTheServerDoes(t *testing.T) {
	// Each token is its kind's initial and its text. A Punct is marked with a dot, a Param with a question mark.
	for _, c := range []struct {
		syntax     Syntax
		text, want string
	}{
		{my, "a#b\nc -- d\n1--2 /* /* */ e", "Wa Wc N1 O- O- N2 We"},
		{my, `'a\'b' "c""" x'0' _utf8'd'`, `S'a\'b' S"c""" Sx'0' W_utf8 S'd'`},
		{Syntax{Family: MySQL, ANSIQuotes: true}, `'a\' "b"`, `S'a\' Q"b"`},
		{my, "1a 1e5from 0x1f 0x1g t.1e5 .5 1.from $a", "W1a N1e5 Wfrom N0x1f W0x1g Wt .. W1e5 N.5 N1. Wfrom W$a"},
		{my, "@a.b @@session.c @'d e' ?<=>:=", "V@a.b V@@session.c V@'d e' ?? O<=> O:="},
		{my, "/*!50000a*/ /*M!100100 b */ /*!1*/", "Wa Wb N1"},
		{my, "/*! a -- */\n b", "Wa I-- */\n b"},
		{my, "/*! /* */ a */", "I/*! /* */ a */"},
		{my, "'\x00' \x00", "S'\x00' I\x00"},
		{my, "a\xa0b", "Ia\xa0b"},
		{pg, "a /* /* */ */ b --c\rd #e", "Wa Wb Wd O# We"},
		{pg, `'a\' E'\'' $x$ $$ $x$ a$$ $1 U&'b'`, `S'a\' SE'\'' S$x$ $$ $x$ Wa$$ ?$1 SU&'b'`},
		{pg, "E'a'\n'\\'' 'b'", "SE'a'\n'\\'' S'b'"},
		{Syntax{Family: PostgreSQL, BackslashEscapes: true}, `'\''`, `S'\''`},
		{pg, "a<-1 @-b ?| c::d[1:2] 1..2 +/**/-", "Wa O< O- N1 O@- Wb O?| Wc O:: Wd .[ N1 O: N2 .] N1 .. N.2 O+ O-"},
		{pg, `U&"a"`, `IU&"a"`},
		{pg, "1a", "I1a"},
		{lite, "\ufeff[a'b] `c` \"d\" '\\' ?1 :e @f $g é", "Q[a'b] Q`c` Q\"d\" S'\\' ??1 ?:e ?@f ?$g Wé"},
		{lite, "a --\x00\nb", "Wa I--\x00\nb"},
		{lite, "$a(')", "I$a(')"},
	} {
		var got []string
		for _, token := range tokens(c.text, c.syntax) {
			got = append(got, string(" WQSN?VO.I"[token.Kind])+token.Text)
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%q:\n got %q\nwant %q", c.text, got, c.want)
		}
	}
}

func TestPlaceholdersKnowTheirArgument(t *testing.T) {
	for _, c := range []struct {
		syntax Syntax
		text   string
		want   []int
	}{
		{my, "? '?' ? /*! ? */ ?", []int{0, 1, -1, -1}},
		{pg, "$2 $1 $0 $99999999999", []int{1, 0, -1, -1}},
		{lite, "? ?5 ? ?2 ?", []int{0, 4, 5, 1, 6}},
		{lite, "$2 :a ? ?1", []int{1, -1, -1, -1}},
		{lite, "? ; ?", []int{0, -1}},
	} {
		var got []int
		for _, token := range tokens(c.text, c.syntax) {
			if token.Kind == Param {
				got = append(got, token.Arg)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.text, got, c.want)
		}
	}
}

func TestOnlySimpleStringsArePlain(t *testing.T) {
	for text, want := range map[string]bool{`'ab'`: true, `'a''b'`: false, `'a\b'`: false, `E'ab'`: false, `$$ab$$`: false, "'a'\n'b'": false} {
		if value, ok := tokens(text, pg)[0].Plain(); ok != want || ok && value != "ab" {
			t.Errorf("%s: got %q, %t", text, value, ok)
		}
	}
}

func TestHints(t *testing.T) {
	for text, want := range map[string]Hints{
		"-- @cache-ttl 30\nSELECT 1":                        {TTL: 30 * time.Second},
		"SELECT /*@CACHE-TTL=1m30s,@cache-max-rows : 5*/ 1": {TTL: 90 * time.Second, MaxRows: 5},
		"SELECT 1 /* @cache-stale\t0.5 */ -- @cache-off":    {Stale: time.Second / 2, Off: true},
		"SELECT 1 /* @cache-ttl 0 */":                       {Off: true},
		"SELECT '/* @cache-off */' -- ann@example.com":      {},
	} {
		for _, syntax := range syntaxes {
			if got := Analyze(text, syntax).Hints; got != want {
				t.Errorf("%s: got %+v, want %+v", text, got, want)
			}
		}
	}
	for _, bad := range []string{"ttl", "ttl -1", "ttl secret", "ttl 99999999999999", "stale", "max-rows 0", "max-rows 1.5", "secret 1"} {
		got := Analyze("SELECT 1 -- @cache-"+bad, pg).Hints
		if got.Malformed == "" || strings.Contains(got.Malformed, "secret") || got != (Hints{Malformed: got.Malformed}) {
			t.Errorf("%s: got %+v", bad, got)
		}
	}
}

func TestClockTellsDatesFromProse(t *testing.T) {
	for s, want := range map[string]bool{
		"now": true, " Today ": true, "tomorrow 10:00 pm": true, "04:00 yesterday America/Port-au-Prince": true,
		`{"to\day",x}`: true, `[,"now")`: true, `(some text,now)`: true,
		"": false, "known": false, "state_unknown": false, "right now": false, "buy now": false, "see you today": false, "Hello, today": false,
	} {
		if got := Clock(s, PostgreSQL); got != want {
			t.Errorf("%q: got %t", s, got)
		}
	}
	for s, want := range map[string]bool{"NOW": true, "localtime": true, "subsec": true, "now\x00x": true, "today": false, "now!": false} {
		if got := Clock(s, SQLite); got != want {
			t.Errorf("%q on SQLite: got %t", s, got)
		}
	}
}
