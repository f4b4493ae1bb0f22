package sql

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var seeds = []string{
	"SELECT a.b, f(1.5e3, ?) FROM `t` x JOIN (u) USING (a) WHERE c IN (SELECT @a) FOR UPDATE /*!50000 , g() */ -- x",
	`WITH RECURSIVE c(a) AS (DELETE FROM "t" RETURNING $1::int) SELECT E'\x6e', U&'\006e', $a$b$a$ OPERATOR(s.+) 1`,
	"INSERT OR REPLACE INTO [t] VALUES (:a, x'00') ON CONFLICT (a) DO UPDATE SET a = 'b'; PRAGMA a = 1",
	"UPDATE a, b SET c = 1; DELETE a FROM b; SET @@a = 1, b = 2; EXPLAIN ANALYZE SELECT 1 INTO x; COPY t FROM STDIN",
	"<<l>> DECLARE a int := 1; BEGIN IF a THEN NEW.b := 1; END IF; FOR r IN SELECT 1 LOOP END LOOP; RETURN NEW; END",
	"WITH c AS (SELECT (a AT TIME ZONE 'b' + 1)::time(3) with time zone[]) SELECT CAST(max(d.e) AS f), date((g).h[1]) FROM c",
	"SELECT t.* , 1 AS a FROM t LEFT JOIN u ON u.a = t.b WHERE ( a , b ) IN ( ( 1 , ? ) ) AND c = ANY ( $1::int[] ) ORDER BY 1 LIMIT 1 , 2",
	"INSERT INTO t AS x ( a , b ) VALUES ( 1 , ? ) , ( ) ON DUPLICATE KEY UPDATE a = a RETURNING a",
	"CREATE TRIGGER x AFTER INSERT ON t WHEN 1 BEGIN DELETE FROM u; END",
	"CREATE TEMPORARY TABLE t (a int) ENGINE=memory AS SELECT 1; SET STATEMENT a=1 FOR CALL p(); TRUNCATE t",
}

func seed(f *testing.F) {
	for _, text := range seeds {
		f.Add(text)
	}
}

func FuzzLexer(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, text string) {
		for _, syntax := range syntaxes {
			l, end := NewLexer(text, syntax), 0
			for token := l.Next(); token.Kind != End; token = l.Next() {
				start := l.pos - len(token.Text)
				if token.Text == "" || start < end || text[start:l.pos] != token.Text {
					t.Fatalf("token %+v at %d after %d", token, start, end)
				}
				end = l.pos
				if value, ok := token.Plain(); ok && len(value) != len(token.Text)-2 {
					t.Fatalf("%q has the value %q", token.Text, value)
				}
			}
			if l.pos != len(text) || l.Next().Kind != End {
				t.Fatal("the lexer stopped early")
			}
		}
	})
}

func checkAnyText(t *testing.T, text string) {
	for _, syntax := range syntaxes {
		st := Analyze(text, syntax)
		checkInvariants(t, st)
		checkInvariants(t, AnalyzeCode(text, syntax))
		if again := Analyze(text, syntax); !reflect.DeepEqual(st, again) {
			t.Fatalf("first %+v, then %+v", st, again)
		}
		if script := Analyze(text+"\n;DELETE FROM t", syntax); script.Kind < Write {
			t.Fatalf("%q (%+v): a write after it is lost", text, syntax)
		}
	}
}

func FuzzAnalyze(f *testing.F) {
	seed(f)
	f.Fuzz(checkAnyText)
}

// Mutating whole words reaches corners of the grammar that mutating bytes seldom does.
func TestShuffledWordsKeepTheInvariants(t *testing.T) {
	words := strings.Fields(strings.Join(seeds, " "))
	words = slices.AppendSeq(words, maps.Keys(statementWords))
	for _, table := range keywords {
		words = slices.AppendSeq(words, maps.Keys(table))
	}
	words = append(words, strings.Fields(strings.Repeat("( ) , ; . * a ", 30))...)
	slices.Sort(words)
	random := rand.New(rand.NewPCG(1, 2))
	rounds := 3000
	if testing.Short() {
		rounds = 500
	}
	for i := 0; i < rounds && !t.Failed(); i++ {
		text := strings.Fields(seeds[random.IntN(len(seeds))])
		text = text[random.IntN(2)*random.IntN(len(text)):]
		text = text[:1+random.IntN(len(text))]
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = slices.Replace(text, at, at+random.IntN(2), words[random.IntN(len(words))])
		}
		checkAnyText(t, strings.Join(text, " "))
	}
}

func FuzzHints(f *testing.F) {
	f.Add("@cache-ttl 30 @cache-stale=1m @Cache-Max-Rows: 5 @cache-off")
	f.Fuzz(func(t *testing.T, comment string) {
		var h Hints
		if h.read(comment); h.TTL < 0 || h.Stale < 0 || h.MaxRows < 0 {
			t.Fatalf("got %+v", h)
		}
		if got := Analyze("SELECT '"+strings.ReplaceAll(comment, "'", "''")+"'", pg).Hints; got != (Hints{}) {
			t.Fatalf("a string gave %+v", got)
		}
	})
}
