package cachedpgx

import (
	"database/sql/driver"
	"fmt"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

var _ dialect.SettingsObserver = (*link)(nil)

// keyAfter runs a script, tells the link of it as the cache does, and returns the session's key.
func (l *link) keyAfter(t *testing.T, script string) string {
	t.Helper()
	l.mustRun(t, script)
	l.ObserveSettings(script, nil)
	return testenv.Must(l.Session(t.Context())).Key
}

func TestEveryChangedSettingIsInTheKey(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		user := db.NewUser(t)
		seen := map[string]string{}
		note := func(what, key string) {
			t.Helper()
			if earlier, ok := seen[key]; ok {
				t.Errorf("%s has the key of %s: %s", what, earlier, key)
			}
			seen[key] = what
		}
		l := dial(t, user.DSN)
		for _, script := range []string{
			"SELECT 1", "SET enable_indexscan = off", "SET work_mem = '77MB'", "SET random_page_cost = 1.5",
			"SET diskann.rescore = 1", `SET "DiskANN"."rescore" = 2`, "SELECT set_config('app.tenant', 'a', false)",
			"BEGIN; SET LOCAL enable_sort = off", "SET LOCAL app.local = 1",
		} {
			note(script, l.keyAfter(t, script))
		}
		const setByArgument = "SELECT set_config($1, 'x', false)"
		testenv.Must(l.Query(t.Context(), setByArgument, "named.later"))
		l.ObserveSettings(setByArgument, []driver.NamedValue{{Ordinal: 1, Value: "named.later"}})
		note(setByArgument, l.keyAfter(t, "SELECT 1"))

		for _, param := range []string{"enable_seqscan=off", "app.tenant=b", "options=-c%20app.tenant%3Dc"} {
			note(param, dial(t, user.With(param)).keyAfter(t, "SELECT 1"))
		}

		old := dial(t, user.DSN)
		before := old.keyAfter(t, "SELECT 1")
		for _, alter := range []string{
			"DATABASE " + db.Name + " SET enable_hashagg = off", "DATABASE " + db.Name + " SET app.plan = 1",
			"ROLE " + user.User + " SET app.plan = 2", "ROLE " + user.User + " IN DATABASE " + db.Name + " SET app.plan = 3",
		} {
			db.Exec(t, "ALTER "+alter)
			note(alter, dial(t, user.DSN).keyAfter(t, "SELECT 1"))
		}
		if l := dial(t, user.DSN); l.keyAfter(t, "SELECT 1") == l.keyAfter(t, "SET app.plan = ''") {
			t.Error("emptying a default left the key as it was")
		}
		equal(t, "the key of a session that began before the defaults changed", old.keyAfter(t, "SELECT 1"), before)
	})
}

func TestEqualSessionsHaveEqualKeys(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE EXTENSION pg_trgm", "CREATE TABLE item (id int)")
		user := db.NewUser(t)
		want := dial(t, user.With("enable_sort=false", "pg_trgm.similarity_threshold=0.9", "app.tenant=a")).keyAfter(t, "SELECT 1")
		l := dial(t, user.DSN)
		for _, script := range []string{
			"SET app.tenant = a; SET pg_trgm.similarity_threshold = 0.9; SET enable_sort = off",
			"SELECT similarity('a', 'b')", // This loads the library, which takes over its placeholder.
			"SET application_name = 'request 7'; SET statement_timeout = '1h'; SET client_min_messages = error",
			"SET enable_indexscan = on", "SET work_mem = '77MB'; RESET work_mem", "SET app.other = 1; RESET app.other",
			"SELECT setseed(0.5), item.id FROM public.item", "BEGIN; SET LOCAL enable_seqscan = off; COMMIT",
			"BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY",
		} {
			equal(t, script, l.keyAfter(t, script), want)
		}
	})
}

func TestTheSessionIsReadWithoutAccessToTheDefaults(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE item AS SELECT 1 AS id", "REVOKE SELECT ON pg_db_role_setting FROM PUBLIC")
		handle := db.NewUser(t).OpenCached(t)
		awaitHit(t, handle, 1, "SELECT id FROM item")
		tx := testenv.Must(handle.Begin())
		testenv.Must(tx.Exec("SET search_path = public"))
		testenv.Must(tx.Exec("UPDATE item SET id = 2"))
		check(t, tx.Commit())
		awaitHit(t, handle, 2, "SELECT id FROM item")
	})
}

func TestAPlaceholderAmongTooManyNamesStillSeparatesSessions(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	keyWith := func(set string) string {
		l := dial(t, db.DSN)
		l.mustRun(t, set)
		l.ObserveSettings(set, nil)
		for i := range 10000 {
			l.ObserveSettings("SELECT set_config('app.user', $1, true)", []driver.NamedValue{{Value: fmt.Sprintf("ann.n%d@shop", i)}})
		}
		return l.keyAfter(t, "SELECT 1")
	}
	if keyWith("SET diskann.rescore = 1") == keyWith("SET diskann.rescore = 2") {
		t.Error("the sessions have one key")
	}
}

// checkSetting reads a query without a setting and with it, twice over. Each must hit, and get its own answer.
func checkSetting(t *testing.T, db *testenv.Database, setting string, with, without int, query string, args ...any) {
	t.Helper()
	// The first mode keeps the query prepared, and with it a plan from before the SET.
	for _, mode := range []string{"cache_statement", "exec"} {
		handle := db.OpenCached(t, "default_query_exec_mode="+mode)
		handle.SetMaxOpenConns(1)
		for range 2 {
			awaitHit(t, handle, without, query, args...)
			testenv.Must(handle.Exec("SET " + setting))
			awaitHit(t, handle, with, query, args...)
			testenv.Must(handle.Exec("RESET ALL"))
		}
		if mode == "exec" {
			tx := testenv.Must(handle.Begin())
			testenv.Must(tx.Exec("SET LOCAL " + setting))
			var got int
			check(t, tx.QueryRow(query, args...).Scan(&got))
			check(t, tx.Commit())
			equal(t, "under SET LOCAL", got, with)
			awaitHit(t, handle, without, query, args...)
		}
		check(t, handle.Close())
	}
}

func TestAPlannerSettingSeparatesEntries(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		// The rows are stored in descending order, so the first one found depends on whether the index is used.
		db.Exec(t, "CREATE TABLE item AS SELECT generate_series(1000, 1, -1) AS id", "CREATE INDEX ON item (id)", "ANALYZE item")
		checkSetting(t, db.NewUser(t), "enable_seqscan = off", 1, 1000, "SELECT id FROM item WHERE id > 0 LIMIT 1")
	})
}

func TestAnExactVectorSearchDoesNotGetTheApproximateResult(t *testing.T) {
	db := testenv.PostgreSQLNext(t).NewDatabase(t)
	db.Exec(t, "CREATE EXTENSION vector", "CREATE TABLE doc AS SELECT ARRAY[n, n]::vector(2) AS v FROM generate_series(1, 5000) n",
		"CREATE INDEX ON doc USING hnsw (v vector_l2_ops)", "ANALYZE doc")
	// The index gives no more rows than hnsw.ef_search, which is 40 by default.
	const query = "SELECT count(*) FROM (SELECT v FROM doc ORDER BY v <-> $1 LIMIT 60) nearest"
	user := db.NewUser(t)
	checkSetting(t, user, "enable_indexscan = off", 60, 40, query, "[0,0]")
	checkSetting(t, user, "hnsw.ef_search = 50", 50, 40, query, "[0,0]")
}

func TestAPlaceholderThatAStatementSetsSeparatesEntries(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	db.Exec(t, "CREATE TABLE item AS SELECT 1 AS id")
	handle := db.NewUser(t).OpenCached(t)
	handle.SetMaxOpenConns(1)
	cache, _ := cachedsql.From(handle)
	for _, step := range []struct {
		set  string
		miss bool
	}{{"SET diskann.rescore = 1", true}, {"SET diskann.rescore = 2", true}, {"SET diskann.rescore = 1", false}} {
		testenv.Must(handle.Exec(step.set))
		misses := cache.Stats().Misses
		awaitHit(t, handle, 1, "SELECT id FROM item")
		equal(t, "a miss after "+step.set, cache.Stats().Misses > misses, step.miss)
	}
}
