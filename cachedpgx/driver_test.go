package cachedpgx

import (
	"database/sql"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// awaitHit repeats a query until the cache answers it, and checks every answer on the way.
func awaitHit(t *testing.T, db *sql.DB, want int, query string, args ...any) {
	t.Helper()
	cache, _ := cachedsql.From(db)
	for deadline, hits := time.Now().Add(10*time.Second), cache.Stats().Hits; cache.Stats().Hits == hits; {
		expectAnswer(t, db, want, query, args...)
		if time.Now().After(deadline) {
			t.Fatalf("%s is never a hit: %+v", query, cache.Stats())
		}
	}
}

func expectAnswer(t *testing.T, db *sql.DB, want int, query string, args ...any) {
	t.Helper()
	var got int
	if err := db.QueryRow(query, args...).Scan(&got); err != nil || got != want {
		t.Fatalf("%s: got %d, %v; want %d", query, got, err, want)
	}
}

func TestHitsFollowWritesInEveryMode(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE item AS SELECT 1 AS id, 0 AS price")
		user := db.NewUser(t)
		for i, dsn := range []string{
			user.DSN, user.With("default_query_exec_mode=cache_describe"), user.With("default_query_exec_mode=describe_exec"),
			user.With("default_query_exec_mode=simple_protocol"), behindPooler(t, user).With("default_query_exec_mode=exec"),
		} {
			cachedDB := testenv.Must(sql.Open(driverName, dsn+"&cache_ttl=1h"))
			const query = "SELECT price FROM item WHERE id = ANY($1)"
			awaitHit(t, cachedDB, i, query, []int{1})
			testenv.Must(cachedDB.Exec("UPDATE item SET price = price + 1"))
			awaitHit(t, cachedDB, i+1, query, []int{1})
			check(t, cachedDB.Close())
		}
	})
}

func TestCodeThatNoStatementNamesStillInvalidates(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE TABLE tally AS SELECT 0 AS n; CREATE TABLE one AS SELECT 1 AS id; CREATE SCHEMA far;
			CREATE FUNCTION bump(int) RETURNS int LANGUAGE sql BEGIN ATOMIC UPDATE tally SET n = n + 1 RETURNING n; END;
			CREATE FUNCTION calm(a int DEFAULT bump(1)) RETURNS int LANGUAGE sql STABLE RETURN a;
			CREATE FUNCTION sly() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN bump(1); END';
			CREATE OPERATOR far.### (RIGHTARG = int, FUNCTION = bump); CREATE VIEW operated AS SELECT OPERATOR(far.###) 1;
			CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, FINALFUNC = bump);
			CREATE DOMAIN counted AS int CHECK (bump(VALUE) > 0); CREATE TABLE typed (c counted);
			CREATE TYPE mood AS ENUM ('ok');
			CREATE FUNCTION to_mood(int) RETURNS mood LANGUAGE sql AS $$ SELECT bump(1); SELECT 'ok'::mood $$;
			CREATE CAST (int AS mood) WITH FUNCTION to_mood;
			CREATE TABLE defaulted (n int DEFAULT bump(1));
			CREATE TABLE ruled (id int); CREATE RULE r AS ON INSERT TO ruled WHERE new.id > 0 DO (SELECT 1; UPDATE tally SET n = n + 1);
			CREATE TABLE guarded (id int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
			CREATE POLICY p ON guarded WITH CHECK (bump(id) > 0);
			CREATE EXTENSION moddatetime; CREATE TABLE stamped AS SELECT now() AS at;
			CREATE TRIGGER x BEFORE UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION moddatetime(at)`)
		cachedDB := db.NewUser(t).OpenCached(t)
		cache, _ := cachedsql.From(cachedDB)
		const query = "SELECT n FROM tally"
		statements := []string{
			"SELECT calm()", "SELECT sly()", "TABLE operated", "SELECT total(id) FROM one",
			"SELECT (id).bump FROM one", "SELECT counted(id) FROM one",
			"SELECT id::counted FROM one", "SELECT CAST(id AS mood) FROM one", "SELECT id::mood FROM one",
			`SELECT * FROM one, json_to_record('{"c": 1}') AS r(c counted)`,
			"INSERT INTO typed VALUES (1)", "INSERT INTO defaulted DEFAULT VALUES", "INSERT INTO ruled VALUES (1)", "INSERT INTO guarded VALUES (1)",
		}
		plain, n := db.Open(t), 0
		for _, statement := range statements {
			t.Run(statement, func(t *testing.T) {
				awaitHit(t, cachedDB, n, query)
				testenv.Must(cachedDB.Exec(statement))
				before := n
				if check(t, plain.QueryRow(query).Scan(&n)); n == before {
					t.Fatal("the statement ran no code")
				}
				defer func() { check(t, cache.InvalidateAll(t.Context())) }()
				expectAnswer(t, cachedDB, n, query)
			})
		}

		awaitHit(t, cachedDB, n, query)
		testenv.Must(cachedDB.Exec("UPDATE stamped SET at = NULL"))
		hits := cache.Stats().Hits
		expectAnswer(t, cachedDB, n, query)
		equal(t, "hits after a trigger that only stamps its row", cache.Stats().Hits, hits+1)
	})
}

func TestAFunctionThatOnlyCreatesAViewIsDDL(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE TABLE one AS SELECT 1 AS id; CREATE VIEW v AS TABLE one;
			CREATE FUNCTION redefine() RETURNS void LANGUAGE sql AS '/* x */ CREATE OR REPLACE VIEW v AS SELECT id + 1 AS id FROM one'`)
		cachedDB := db.OpenCached(t)
		awaitHit(t, cachedDB, 1, "TABLE v")
		testenv.Must(cachedDB.Exec("SELECT redefine()"))
		awaitHit(t, cachedDB, 2, "TABLE v")
	})
}

func TestADefaultInPLpgSQLLeavesOtherColumnsCached(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE FUNCTION new_id() RETURNS uuid LANGUAGE plpgsql AS 'DECLARE u record; BEGIN
				SELECT gen_random_uuid() AS id INTO u; RETURN u.id; END';
			CREATE TABLE item (id uuid PRIMARY KEY DEFAULT new_id(), price int, views int); INSERT INTO item (price) VALUES (5)`)
		cachedDB := db.OpenCached(t)
		cache, _ := cachedsql.From(cachedDB)
		const query = "SELECT sum(price) FROM item"
		awaitHit(t, cachedDB, 5, query)
		testenv.Must(cachedDB.Exec("UPDATE item SET views = 1"))
		misses := cache.Stats().Misses
		awaitHit(t, cachedDB, 5, query)
		equal(t, "misses", cache.Stats().Misses, misses)
	})
}

func TestSQLJSONSyntaxIsCached(t *testing.T) {
	db := testenv.PostgreSQLNext(t).NewDatabase(t)
	db.Exec(t, `CREATE TABLE doc AS SELECT 1 AS id, '{"a": [7]}'::jsonb AS j; CREATE TABLE other AS SELECT 1 AS id`)
	cachedDB := db.OpenCached(t)
	for _, query := range []string{
		"SELECT json_value(j, '$.a[$i]' PASSING 0 AS i RETURNING int DEFAULT 0 ON EMPTY ERROR ON ERROR) FROM doc",
		"SELECT json_query(j, '$.a[0]' WITHOUT WRAPPER) FROM doc WHERE json_exists(j, '$.a')",
		"SELECT n FROM doc, json_table(j, '$.a[*]' COLUMNS (i FOR ORDINALITY, n int PATH '$')) x",
		"SELECT json_array(7, id NULL ON NULL) ->> 0 FROM doc",
		"SELECT json_serialize(json_scalar(7)) FROM doc WHERE json('1') IS JSON",
		"SELECT json_arrayagg(7 ORDER BY id) ->> 0 FROM doc",
		"SELECT json_objectagg(id VALUE 7) ->> '1' FROM doc",
		"SELECT json_object('a': 7 WITH UNIQUE KEYS) ->> 'a' FROM doc",
	} {
		awaitHit(t, cachedDB, 7, query)
	}
	cache, _ := cachedsql.From(cachedDB)
	awaitHit(t, cachedDB, 1, "TABLE other")
	testenv.Must(cachedDB.Exec("MERGE INTO doc USING other ON true WHEN MATCHED THEN DELETE RETURNING merge_action()"))
	misses := cache.Stats().Misses
	awaitHit(t, cachedDB, 1, "TABLE other")
	equal(t, "misses after a MERGE into another table", cache.Stats().Misses, misses)
}
