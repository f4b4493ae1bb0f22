package cachedpgx

import (
	"database/sql"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestLoginTriggers(t *testing.T) {
	db := testenv.PostgreSQLNext(t).NewDatabase(t)
	onLogin := func(statement string) string {
		return `CREATE OR REPLACE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN ` + statement + `; END $$`
	}
	user := db.NewUser(t)
	db.Exec(t, "CREATE TABLE item AS SELECT 1 AS n; CREATE TABLE login (); CREATE VIEW logins AS SELECT count(*) AS n FROM login",
		onLogin("INSERT INTO login DEFAULT VALUES"), "CREATE EVENT TRIGGER greeted ON login EXECUTE FUNCTION greet()")
	handle := user.OpenCached(t)
	read := func(from *sql.DB, query string) (n int, hit bool) {
		t.Helper()
		cache, _ := cachedsql.From(from)
		before := cache.Stats().Hits
		for range 3 {
			check(t, from.QueryRowContext(t.Context(), query).Scan(&n))
		}
		return n, cache.Stats().Hits > before
	}

	_, hit := read(handle, "SELECT n FROM item")
	equal(t, "another table hits", hit, true)
	before, _ := read(handle, "SELECT n FROM logins")
	db.Exec(t, "SELECT 1")
	if after, hit := read(handle, "SELECT n FROM logins"); after <= before || hit {
		t.Errorf("got %d logins after %d, hit %t", after, before, hit)
	}

	for _, statement := range []string{"SET TimeZone = 'Asia/Tokyo'", "CREATE TEMP TABLE item AS SELECT 2 AS n"} {
		db.Exec(t, onLogin(statement))
		_, hit := read(user.OpenCached(t), "SELECT n FROM item")
		equal(t, statement+" leaves a hit", hit, false)
	}

	early := dial(t, user.DSN)
	testenv.Must(early.Session(t.Context()))
	db.Exec(t, "DROP EVENT TRIGGER greeted")
	equal(t, "with the trigger's table", testenv.Must(early.Session(t.Context())).Unsafe, "login or replica trigger")
	session := testenv.Must(dial(t, user.DSN).Session(t.Context()))
	equal(t, "without", session.Unsafe, "")
	equal(t, "the clocks differ", session.Env.ClockSkewed, false)
}
