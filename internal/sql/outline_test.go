package sql

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func (v Value) String() string {
	text := []string{"any", "null", fmt.Sprint(v.Int), "'" + v.Text + "'", fmt.Sprint("$", v.Arg+1), fmt.Sprint("$", v.Arg+1, "[]")}[v.Kind]
	return text + []string{"", "::integer", "::uuid", "::text"}[v.Cast]
}

func (c Column) String() string {
	if c.Star {
		c.Name = "*"
	}
	return strings.TrimLeft(c.Schema+"."+c.Table+"."+c.Name, ".")
}

func (c Condition) String() string {
	if c.Values == nil {
		return fmt.Sprint(c.Column, "=", c.Other)
	}
	return fmt.Sprint(c.Column, "=", c.Values)
}

// outlineOf spells out the Mutation of a statement, or the Selects and Outputs of its Query.
func outlineOf(st *Statement) string {
	var parts []string
	field := func(name string, given bool, value any) {
		if given {
			parts = append(parts, strings.TrimSuffix(fmt.Sprint(name, "=", value), "=true"))
		}
	}
	if m := st.Mutation; m != nil {
		parts = append(parts, m.Table.dotted()+":"+strings.Join(flags(uint8(m.Ops), "I", "U", "D"), ""))
		field("before", m.Before != nil, m.Before)
		field("set", m.Set != nil, m.Set)
		field("columns", m.Columns != nil, m.Columns)
		field("rows", m.Rows != nil, m.Rows)
		field("conflict", m.ConflictColumns != nil, m.ConflictColumns)
		return strings.Join(parts, " ")
	}
	if st.Query == nil || st.Query.Selects == nil {
		return "none"
	}
	for _, sel := range st.Query.Selects {
		parts = append(parts, "select")
		for _, s := range sel.Sources {
			field("from", true, s.Table.dotted()+":"+s.Alias)
			field("optional", s.Optional, true)
			field("on", s.On != nil, s.On)
		}
		field("where", sel.Where != nil, sel.Where)
		field("offset", sel.Offset != nil, sel.Offset)
		field("star", sel.Star, true)
		field("using", sel.Using, true)
		field("regrouped", sel.Regrouped, true)
	}
	field("outputs", st.Query.Outputs != nil, st.Query.Outputs)
	return strings.Join(parts, " ")
}

func TestQueriesListTheirSourcesAndConditions(t *testing.T) {
	checkSummaries(t, Analyze, outlineOf, `
all: SELECT a, x.*, 1 AS n FROM s.t x WHERE x.a = -1 AND 'b' = b AND (c IN (1, f(2), NULL)); => select from=s.t:x where=[x.a=[-1] b=['b'] c=[1 any null]] outputs=[a x.* ]

all: SELECT DISTINCT * FROM t LEFT OUTER JOIN u ON u.a = t.b, v JOIN w USING (a) => select from=t:t from=u:u optional on=[u.a=t.b] from=v:v from=w:w star using

all: SELECT f(a) FROM (SELECT 1 FROM t WHERE a = 1) x RIGHT JOIN u ON 1 UNION SELECT 1 FROM v => select from=:x from=u:u regrouped select from=t:t where=[a=[1]] select from=v:v

all: SELECT f(a) FROM t WHERE (a, b) IN ((1, 2), (3, 4)) LIMIT 1 OFFSET 2 => select from=t:t where=[a=[1 3] b=[2 4]] offset=2

my lite: SELECT f(a) FROM t WHERE a = ? LIMIT ?, 1 => select from=t:t where=[a=[$1]] offset=$2

pg: SELECT f(a) FROM t WHERE a = ANY($2::int[]) AND b = $1::uuid AND c = $3::date AND d = $4::text::int AND e = $5::int[] => select from=t:t where=[a=[$2[]::integer] b=[$1::uuid]]
`)
}

func TestOnlyConditionsThatMustHoldAreListed(t *testing.T) {
	for _, where := range []string{
		"a = 1 AND b = 2 OR c", "NOT a = 1", "NOT (a = 1)", "a NOT IN (1)", "a = 1 + 1", "1 + a = 2", "a = 1 IS NULL", "(a = 1) = 0",
		"b BETWEEN 0 AND a = 1", "CASE WHEN b AND a = 1 AND c THEN 0 END", "f(a = 1)", "b AND (a = 1, 2)", "user = 1", "a = 1 COLLATE c",
	} {
		checkSummaries(t, Analyze, outlineOf, "all: DELETE FROM t WHERE "+where+" => t:D")
	}
	checkSummaries(t, Analyze, outlineOf, `
my: DELETE FROM t WHERE a = 1 AND b || c => t:D

pg lite: DELETE FROM t WHERE a = 1 AND b || c => t:D before=[{a [1]}]

all: DELETE FROM t AS x WHERE t.a = 1 AND x.b = 2 RETURNING c AND d = 3 => t:D before=[{b [2]}]
`)
}

func TestWritesGiveTheirMutation(t *testing.T) {
	checkSummaries(t, Analyze, outlineOf, `
all: UPDATE s.t SET a = 1, b = b + 1 WHERE t.id IN (1, 2) AND c IN (SELECT 1 FROM u WHERE d = 1) => s.t:U before=[{id [1 2]}] set=[{a 1} {b any}]

all: INSERT INTO t (a, b) VALUES (1, 'x'), (NULL, f()) RETURNING a => t:I columns=[a b] rows=[[1 'x'] [null any]]

all: INSERT INTO t SELECT a FROM u NATURAL JOIN v WHERE a = 1 => t:I

pg lite: INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 2 WHERE c = 3 => t:IU set=[{b 2}] rows=[[1]] conflict=[a]

my: INSERT IGNORE INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = t.A, b = a => t:IU set=[{b any}] rows=[[1]]
`)
}

func TestWhatIsNotUnderstoodHasNoOutline(t *testing.T) {
	checkSummaries(t, Analyze, outlineOf, `
all: WITH c AS (SELECT 1) SELECT a FROM t => none

all: SELECT a FROM t NATURAL JOIN u => none

all: SELECT a FROM t LEFT JOIN (u JOIN v ON 1) ON 1 => none

all: SELECT a FROM t LEFT JOIN u JOIN v ON 1 ON 1 => none

all: SELECT a FROM t LEFT JOIN u CROSS JOIN v ON 1 => none

my: SELECT nth_value(a, 1) FROM FIRST OVER () FROM t => none

my: SELECT a FROM .t => none

lite: SELECT t.a FROM t OUTER LEFT JOIN u ON t.a = u.a => none

my: SELECT a FROM t WHERE escape EXCEPT (SELECT b FROM u) => none

pg: SELECT a FROM t WHERE 0 < @CASE WHEN b AND c = 1 AND d THEN 1 ELSE 2 END => none

pg: INSERT INTO t VALUES ((f()).*, 1) => none

all: SELECT a FROM t WHERE b IN (SELECT 1 FROM f(1)) => none

all: SELECT a FROM t LIMIT 1 OFFSET 1 + 1 => none

all: SELECT é FROM t => none

all: SELECT a FROM t; SELECT b FROM t => none

pg: SELECT a FROM t x (a) => none

pg my: SELECT a FROM t WHERE b IN (TABLE t) => none

my: SELECT a FROM t FULL JOIN u ON 1 => none

lite: SELECT a FROM t JOIN u ON b = rows LEFT JOIN v => none

lite: SELECT a FROM t LEFT OUTER RIGHT JOIN u => none

lite: SELECT a FROM t WHERE b IN t => none

lite: SELECT a FROM t JOIN u USING ('b') => none

lite: SELECT t.'b' FROM t => none

lite: SELECT a FROM t WHERE b = :b => none

my lite: REPLACE INTO t VALUES (1) => none

lite: INSERT OR REPLACE INTO t VALUES (1) => none

lite: INSERT INTO t VALUES (1) ON CONFLICT (a) DO NOTHING ON CONFLICT (b) DO UPDATE SET c = 1 => none

pg lite: INSERT INTO t VALUES (1) UNION SELECT 2 => none

pg lite: INSERT INTO t SELECT 1 FROM u ON CONFLICT (a) DO UPDATE SET b = 1 => none

pg: INSERT INTO t (a[1]) VALUES (1) => none

pg lite: UPDATE t SET (a, b) = (1, 2) => none

pg lite: UPDATE t SET a = 1 FROM u WHERE id = 1 => none

pg: UPDATE t SET t.a = 1 => none

pg my: DELETE FROM t USING u WHERE id = 1 => none

my: UPDATE t, u SET a = 1 WHERE id = 1 => none

my: UPDATE t SET a = 1 WHERE /*!99999 id = 1 AND */ 1 => none

my: DELETE FROM t WHERE escape RETURNING a AND id = 1 => none

all: EXPLAIN DELETE FROM t => none
`)
}

func TestQueriesMentionEveryPossibleColumn(t *testing.T) {
	q := Analyze(`SELECT x.a, f(b) AS c, y.* FROM t x JOIN s.u y ON d WHERE (SELECT e FROM v) ORDER BY s.u.g DESC`, pg).Query
	got := map[Clause][]string{}
	for _, m := range q.Mentions {
		if keywords[PostgreSQL][m.Name].word == "" {
			got[m.Clause] = append(got[m.Clause], m.String())
		}
	}
	for clause, want := range map[Clause]string{InSelectList: "x.a f b c y.*", InFrom: "d", inOther: "e", InOrderBy: "s.u.g"} {
		if got := strings.Join(got[clause], " "); got != want {
			t.Errorf("clause %d: got %q, want %q", clause, got, want)
		}
	}
}

func TestQueriesSayHowTheyPickRows(t *testing.T) {
	order := func(st *Statement) string {
		q := st.Query
		return fmt.Sprint(q.Limited, q.OrderBy, q.SortsByCall, q.SortsByConstant)
	}
	checkSummaries(t, Analyze, order, `
all: SELECT a FROM t ORDER BY t.a DESC, -b, c => false [{a 0}] false false

all: SELECT a FROM t ORDER BY 1, f(b), c LIMIT 1 => true [{ 1}] true true

all: WITH c AS (SELECT 1 ORDER BY 1) SELECT a FROM c ORDER BY a LIMIT 1 => true [{a 0}] false false

all: SELECT a FROM (SELECT a FROM t LIMIT 1) x ORDER BY a => true [] false false

pg my: SELECT a FROM t ORDER BY TRUE => false [] false true

pg: SELECT a FROM t ORDER BY a FETCH FIRST 1 ROW ONLY => true [{a 0}] false false
`)
}

func TestPlaceholdersAndConstantsAreJudged(t *testing.T) {
	uses := func(st *Statement) string {
		return fmt.Sprint(st.HasParams, st.ComputesWithParams, st.HasSessionLiterals)
	}
	checkSummaries(t, Analyze, uses, `
pg: SELECT '$x', a::text FROM t WHERE b = 1 => false false false

pg: SELECT a FROM t WHERE a >= $1 AND b IN ($2, $3) AND c BETWEEN $4 AND $5 AND ($6 IS NULL) LIMIT $7 OFFSET $8 => true false false

pg: SELECT a + $1 FROM t => true true false

my lite: SELECT f(a, ?) FROM t => true true false

pg: SELECT a FROM t WHERE b < '2020-01-01 05:00' => false false true

pg: SELECT sqrt(2)::text FROM t => false false true

pg: UPDATE t SET a = a + $1, b = '2020-01-01' => true false false
`)
	if got := Analyze("SELECT $3, $1, $3", pg).Query.Params; !slices.Equal(got, Params{1, 0, 2}) {
		t.Errorf("the placeholders are %v", got)
	}
}

func TestParseNameTakesOnlyAName(t *testing.T) {
	for text, want := range map[string]string{`Item`: "item", ` s . "Item"`: "s.Item", "a.b.c": "", "a b": "", "a.": "", "'a'": "", "": ""} {
		name, ok := ParseName(text, pg)
		if ok != (want != "") || ok && name.dotted() != want {
			t.Errorf("%q: got %v, %t", text, name, ok)
		}
	}
}
