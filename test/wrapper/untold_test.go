package wrapper

import (
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// repricer returns an account that may call reprice(), which writes.
func repricer(t *testing.T, d *testenv.Database) *testenv.Database {
	app := d.NewUser(t)
	if d.Family == sql.PostgreSQL {
		d.Exec(t, "CREATE FUNCTION reprice() RETURNS int LANGUAGE sql AS 'UPDATE item SET price = 1; SELECT 1'")
	} else {
		d.Exec(t, "CREATE FUNCTION reprice() RETURNS int BEGIN UPDATE item SET price = 1; RETURN 1; END",
			"GRANT EXECUTE ON "+d.Name+".* TO "+app.User)
	}
	return app
}

func wantReadOnly(t *testing.T, q querier) {
	t.Helper()
	want(t.Context(), t, q, 100, price)
	want(t.Context(), t, q, 2, "SELECT count(*) FROM item")
	err := q.QueryRowContext(t.Context(), "SELECT reprice()").Scan(new(int))
	if err == nil || !strings.Contains(strings.ReplaceAll(strings.ToLower(err.Error()), "-", " "), "read only") {
		t.Fatalf("a query that writes gave %v", err)
	}
	want(t.Context(), t, q, 100, price)
}

func TestWithNoLogAndNoConnectionToSpareAQueryOnlyReads(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		t.Parallel()
		app, redis := repricer(t, d), testenv.Redis(t)
		limit := "ALTER USER " + app.User + " WITH MAX_USER_CONNECTIONS "
		if d.Family == sql.PostgreSQL {
			limit = "ALTER ROLE " + app.User + " CONNECTION LIMIT "
		}
		d.Exec(t, limit+"1")
		proxy := testenv.NewProxy(t, redis.Addr)
		proxy.Cut()
		prefix := "cache_prefix=" + d.Name
		db := d.OpenCached(t, "cache_redis="+redis.URL, prefix, "cache_no_polling=true")
		conn := pin(t, app.OpenCached(t, "cache_redis=redis://"+proxy.Addr, prefix))
		cached(t, db, 100, price)
		wantReadOnly(t, conn)

		tx := testenv.Must(conn.BeginTx(t.Context(), nil))
		want(t.Context(), t, tx, 1, "SELECT reprice()")
		if tx.Commit() == nil {
			t.Error("a transaction has committed a write that nobody was told of")
		}
		cached(t, db, 100, price)
		want(t.Context(), t, d.Open(t), 100, price)

		d.Exec(t, limit+"10")
		proxy.Heal()
		eventually(t, "the query may write", func() bool { return conn.QueryRowContext(t.Context(), "SELECT reprice()").Scan(new(int)) == nil })
		cached(t, db, 1, price)
	})
}

func TestOnAnUnreadableSessionAQueryOnlyReads(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "REVOKE EXECUTE ON FUNCTION pg_postmaster_start_time() FROM PUBLIC")
	db := d.OpenCached(t, "cache_no_polling=true")
	cached(t, db, 100, price)
	wantReadOnly(t, repricer(t, d).OpenCached(t))
	cached(t, db, 100, price)
}
