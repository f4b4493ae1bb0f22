package sql

import (
	"slices"
	"testing"
)

func TestReadsListTheirTablesAndCalls(t *testing.T) {
	check(t, Analyze, `
all: SELECT a, f(b) FROM t, s.u x JOIN (v JOIN w ON g(1)) ON 1, (SELECT 1 FROM y) z ORDER BY a, b; => read tables=t,s.u,v,w,y calls=f,g

pg lite: SELECT count(*) FILTER (WHERE a IN (1)) OVER (PARTITION BY (b) ORDER BY (c)) FROM t => read tables=t calls=count

pg lite: SELECT filter(1), over(2) FROM t WHERE a IS NOT DISTINCT FROM b => read tables=t calls=filter,over

all: SELECT CAST(a AS decimal(5, 2)) FROM t WINDOW w AS (), v AS () => read tables=t

all: WITH c(a) AS (SELECT 1 FROM t), d AS (SELECT 1 FROM c) SELECT 1 FROM c, d, s.c => read tables=t,s.c

pg my: WITH t AS (SELECT 1 FROM t) SELECT 1 FROM t => read tables=t

all: WITH RECURSIVE a AS (SELECT 1 FROM b), b AS (SELECT 1 FROM b) SELECT 1 FROM a => read

all: SELECT 1 FROM (WITH c AS (SELECT 1) SELECT 1 FROM c) x, c => read tables=c

pg: SELECT coalesce(a, 1), extract(day FROM b), c::varchar(3), d::s.vector(3), e::character varying(9) FROM t => read tables=t

pg: SELECT DISTINCT ON (a) filter(b), left(c, 1), 1 AS from, 2 delete FROM t WHERE NOT like(a, b) AND a NOT LIKE (b) => read tables=t calls=filter,left,like

pg: SELECT 1 FROM ONLY t x(a), LATERAL f(a) WITH ORDINALITY y(b), ROWS FROM (g(), h()) AS (c vector(3)) => read tables=t calls=f,g,h

pg: SELECT 1 FROM ROWS FROM (operator(1), f() AS (a int)), t set JOIN (u JOIN v ON true) ON true => read tables=t,u,v calls=operator,f

pg: SELECT a AT TIME ZONE (b) FROM t GROUP BY ROLLUP (a), GROUPING SETS (CUBE (b)) ORDER BY cube(a) FETCH FIRST (1) ROWS ONLY => read tables=t calls=cube

pg: SELECT a OPERATOR(s.+) b, c OPERATOR(s.*) d => read calls=s.+,s.*

pg: TABLE t UNION (TABLE u) UNION VALUES (1), (2) => read tables=t,u

pg: SELECT 1 FROM t WHERE a = @from AND b=@limit AND c <@ARRAY(SELECT 1) => read tables=t

my: SELECT IF(a, 1, 2), CONVERT(b, DATETIME(6)), 1 MEMBER OF (c) FROM t USE INDEX FOR ORDER BY (i), u PARTITION (p) STRAIGHT_JOIN v => read tables=t,u,v

my: SELECT 1 FROM JSON_TABLE(f(), '$' COLUMNS (a DATETIME(6) PATH '$')) j, dual => read calls=f

my: SELECT count(*) FROM first WHERE nulls = 1 => read tables=first calls=count

my: SELECT nth_value(a, 1) FROM LAST RESPECT NULLS OVER () FROM t => read tables=t calls=nth_value

my: SELECT CURRENT_USER(), ´s´.´f´ (1), cast (1), a IS NULL => read calls=s.f,cast

lite: SELECT 1 FROM 't', json_each(a) WHERE b IN u AND c REGEXP 'x' => read tables=t,u calls=json_each,regexp
`)
}

func TestOperatorsAfterKeywordColumnsAreListed(t *testing.T) {
	check(t, Analyze, `
lite: SELECT 1 FROM t WHERE range REGEXP 'x' OR groups NOT MATCH 'y' => read tables=t calls=regexp,match
`)
	for text, want := range map[string][]string{"SELECT value * 2 FROM t": {"*"}, "SELECT *, t.*, count(*) FROM t": nil} {
		if got := Analyze(text, pg).Operators; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestExecutableCommentsCountBothWays(t *testing.T) {
	check(t, Analyze, `
my: SELECT 1 FROM /*!99999 s.*/t => read tables=s.t,t

my: SELECT f/*M! , g*/(1) => read calls=g,f

my: DELETE FROM t WHERE id = 1 /*M! OR f() */ => write tables=t calls=f targets=t:D

my: SELECT /*!40001 SQL_NO_CACHE */ * FROM t => read tables=t volatile=SQL_NO_CACHE

my: /*!40101 SET NAMES utf8 */ => harmless effects=settings,naming

my: /*!50000 COMMIT */ => harmless tx=unclear

my: /*!50000 UNLOCK TABLES */ => harmless tx=unclear

my: SELECT 1 /*!50000 ' */ ' */ => unknown tx=unclear

my: SELECT 1 /*! +1 */ /*! +1 */ /*! +1 */ /*! +1 */ => unknown tx=unclear

pg lite: SELECT 1 /*! ; DELETE FROM t */ => read
`)
}

func TestVolatileReads(t *testing.T) {
	check(t, Analyze, `
pg my: SELECT 1 FROM t FOR UPDATE OF t, u SKIP LOCKED => read tables=t volatile=locking read

pg: SELECT 1 FROM t FOR NO KEY UPDATE => read tables=t volatile=locking read

pg: SELECT substring(a FROM 1 FOR 2) => read calls=substring

my: SELECT 1 FROM t LOCK IN SHARE MODE => read tables=t volatile=locking read

all: SELECT CURRENT_TIMESTAMP => read volatile=clock

my: SELECT utc_date() => read volatile=clock

pg lite: SELECT 1 WHERE a < ' NOW ' => read volatile=clock

all: SELECT 'buy it right now', 'see you today', t.current_date => read

pg: SELECT E'\x6e\157\u0077' => read volatile=clock

pg: SELECT U&'\006e\+00006fw' => read volatile=clock

pg: SELECT U&'!006eow' UESCAPE '!' => read volatile=clock

pg: SELECT 'to' -- '
 'day' => read volatile=clock

pg: SELECT $a$[2020-01-01,tomorrow)$a$ => read volatile=clock

pg: SELECT age(f(a, b)) => read calls=age,f volatile=clock

pg: SELECT age(a, b) => read calls=age

lite: SELECT date() => read calls=date volatile=clock

lite: SELECT strftime('%s') => read calls=strftime volatile=clock

lite: SELECT date("now") => read calls=date volatile=clock

lite: SELECT date(x'6e6f77') => read calls=date volatile=clock

lite: SELECT date(?), strftime('%s', a + 1) => read calls=date,strftime

my: SELECT UNIX_TIMESTAMP() => read calls=UNIX_TIMESTAMP volatile=clock

my: SELECT unix_timestamp(a), 'now' => read calls=unix_timestamp

my: SELECT @a => read volatile=user variable

my: SELECT @@warning_count => read effects=recalls volatile=system variable

my: SELECT FOUND_ROWS() => read calls=FOUND_ROWS effects=recalls

my: SELECT SQL_CALC_FOUND_ROWS 1 => read volatile=SQL_CALC_FOUND_ROWS

my: SELECT NEXT VALUE FOR s => read volatile=sequence

my: SELECT s.nextval => read volatile=sequence

my: SELECT 1 FROM t FOR SYSTEM_TIME ALL, u => read tables=t,u volatile=system-versioned read

my: SELECT /*+ SET_VAR(time_zone='+01:00') */ 1 => read volatile=setting for one statement

my: SET STATEMENT max_statement_time=1, a=(2) FOR SELECT 1 FROM t => read tables=t volatile=setting for one statement

my: SELECT MATCH (a) AGAINST ('x') => read volatile=full-text search

my: SELECT DEFAULT(a) => read volatile=column default

pg: SELECT t."xmin" FROM t => read tables=t volatile=system column

pg: SELECT 1 FROM t TABLESAMPLE system (1) REPEATABLE (2) => read tables=t volatile=TABLESAMPLE
`)
}

func TestWritesListTheirTargets(t *testing.T) {
	check(t, Analyze, `
all: INSERT INTO s.t (a, b) VALUES (1, f(2)), (3, 4) RETURNING a, b => write tables=s.t calls=f targets=s.t:I

pg lite: INSERT INTO t AS x (a) SELECT a FROM u WHERE true ON CONFLICT (a) DO UPDATE SET a = 1, b = 2 => write tables=t,u targets=t:IU

pg: INSERT INTO t SELECT 1 FROM u JOIN v ON conflict(1) ON CONFLICT (a) DO NOTHING => write tables=t,u,v calls=conflict targets=t:I

my: INSERT IGNORE t (a) VALUE (1) AS n(a) ON DUPLICATE KEY UPDATE a = VALUES(a), b = 1 => write tables=t targets=t:IU

my: INSERT INTO t SELECT a FROM u ON DUPLICATE KEY UPDATE a = 1, b = 2 => write tables=t,u targets=t:IU

my lite: REPLACE INTO t VALUES (1) => write tables=t targets=t:ID

lite: INSERT OR REPLACE INTO 't' DEFAULT VALUES => write tables=t targets=t:ID

lite: UPDATE OR REPLACE t SET a = 1 => write tables=t targets=t:UD

lite: UPDATE OR ROLLBACK t SET a = 1 => write tables=t targets=t:U tx=unclear

pg lite: UPDATE t SET (a, b) = (1, 2) FROM u, v WHERE a = 1 => write tables=t,u,v targets=t:U

my: UPDATE t a JOIN (u, v) ON CASE WHEN 1 THEN 1 END, (SELECT 1 FROM w) x SET a.b = 1, c = 2 => write tables=t,u,v,w targets=t:U,u:U,v:U

my: DELETE a, b.* FROM t a JOIN u b WHERE 1 IN (SELECT 1 FROM v) => write tables=t,u,v targets=t:D,u:D

my: UPDATE t, .u JOIN (.v) SET a = 1 => write tables=t,u,v targets=t:U,u:U,v:U

my: DELETE u FROM t JOIN .1u => unknown tx=unclear

pg: WITH RECURSIVE c AS (SELECT 1 a) CYCLE a SET b USING path UPDATE t SET a = 1 => write tables=t targets=t:U

pg: WITH RECURSIVE c AS (SELECT 1 a) SEARCH DEPTH FIRST BY a SET value DELETE FROM t => write tables=t targets=t:D

my: DELETE QUICK FROM a USING t a, u => write tables=t,u targets=t:D,u:D

my: DELETE FROM t FOR PORTION OF p FROM 1 TO 2 => unknown tx=unclear

all: WITH c AS (SELECT 1) DELETE FROM t WHERE a IN (SELECT 1 FROM c) => write tables=t targets=t:D

pg: DELETE FROM ONLY t * x USING u, v => write tables=t,u,v targets=t:D

pg: WITH t AS (DELETE FROM t RETURNING *), update AS NOT MATERIALIZED (INSERT INTO u TABLE t) SELECT 1 => write tables=t,u targets=t:D,u:I

pg: MERGE INTO t USING u ON true WHEN MATCHED THEN UPDATE SET a = 1, b = 2 WHEN NOT MATCHED THEN INSERT (a) VALUES (1) => write tables=t,u targets=t:IUD

pg: UPDATE pg_settings SET setting = 'x' => write tables=pg_settings targets=pg_settings:U effects=settings,naming

pg: TRUNCATE TABLE ONLY t, u * RESTART IDENTITY CASCADE => write tables=t,u targets=t:T,u:T cascade=yes

my: TRUNCATE t => write tables=t targets=t:T tx=unclear

pg: REFRESH MATERIALIZED VIEW CONCURRENTLY v WITH DATA => write tables=v calls=pg_catalog.event triggers targets=v:IUDT

pg: COPY t (a) FROM STDIN (FORMAT csv) WHERE f(a) => write tables=t calls=f targets=t:I

pg: COPY (DELETE FROM t RETURNING a) TO STDOUT => write tables=t targets=t:D

my: LOAD DATA INFILE 'f' REPLACE INTO TABLE t CHARACTER SET utf8 (a) SET b = f(a) => write tables=t calls=f targets=t:ID

pg my: CALL s.p(f(1)) => write calls=s.p,f procedure=yes

my: CALL p => write calls=p procedure=yes

pg my: EXPLAIN ANALYZE DELETE FROM t => write tables=t targets=t:D

pg: EXPLAIN (FORMAT json, ANALYZE) DELETE FROM t => write tables=t targets=t:D

my: ANALYZE FORMAT=JSON UPDATE t SET a = 1 => write tables=t targets=t:U

all: SELECT 1; DELETE FROM t; INSERT INTO t VALUES (1) => write tables=t targets=t:ID
`)
}
