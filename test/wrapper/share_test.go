package wrapper

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func TestHandlesOnOneDatabaseSeeEachOthersWrites(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		d := shop(t, s)
		other := d
		if d.Addr != "" {
			other = d.NewUser(t).At(testenv.NewProxy(t, d.Addr).Addr)
		}
		reader, writer := d.OpenCached(t), other.OpenCached(t, "cache_mode=off")
		cached(t, reader, 100, price)
		exec(t, writer, "UPDATE item SET price = 1")
		cached(t, reader, 1, price)
	})
}

func TestDatabasesDoNotShareEntries(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		params := testenv.OnRedis(t)
		one, two := shop(t, s), shop(t, s)
		two.Exec(t, "UPDATE item SET price = 2")
		cached(t, one.OpenCached(t, params...), 100, price)
		cached(t, two.OpenCached(t, params...), 2, price)
	})
}

func TestEachMemoryDatabaseIsItsOwn(t *testing.T) {
	db, _ := cachetest.Open(t, "cachedsqlite", ":memory:", cachedsql.Options{})
	for i := range 3 {
		conn := pin(t, db)
		exec(t, conn, fmt.Sprintf("CREATE TABLE item AS SELECT 10 AS id, %d AS price", i))
		hits(t, db, func() { want(t.Context(), t, conn, i, price) })
	}
}

func TestSQLiteReadsUnderAnOpenCursorAreNotStored(t *testing.T) {
	db, _ := cachetest.Open(t, "cachedsqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=journal_mode(wal)", cachedsql.Options{})
	exec(t, db, "CREATE TABLE item (id INT, price INT); INSERT INTO item VALUES (10, 100), (11, 200)")
	conn := pin(t, db)
	cursor := testenv.Must(conn.QueryContext(t.Context(), "SELECT id, random() FROM item"))
	defer func() { _ = cursor.Close() }()

	exec(t, db, "UPDATE item SET price = 1")
	want(t.Context(), t, conn, 100, price)
	cached(t, db, 1, price)
	want(t.Context(), t, conn, 100, price)
}

func TestManualInvalidationReachesOtherHandles(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		params := testenv.OnRedis(t)
		db := d.OpenCached(t, params...)
		cache, _ := cachedsql.From(d.OpenCached(t, params...))
		cached(t, db, 100, price)
		d.Exec(t, "UPDATE item SET price = 1")
		if err := cache.Invalidate(t.Context(), "item"); err != nil {
			t.Fatal(err)
		}
		cached(t, db, 1, price)
		d.Exec(t, "UPDATE item SET price = 2")
		if err := cache.InvalidateAll(t.Context()); err != nil {
			t.Fatal(err)
		}
		cached(t, db, 2, price)
		for _, name := range []string{"itme", "item; DROP", ""} {
			if err := cache.Invalidate(t.Context(), name); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("invalidating %q: %v", name, err)
			}
		}
	})
}

func TestForeignValuesInRedisAreMissesAndEveryKeyExpires(t *testing.T) {
	client := testenv.StartRedis(t).Client(t)
	d := shop(t, testenv.PostgreSQL(t))
	db, _ := cachetest.Open(t, d.Cached, d.DSN, cachedsql.Options{Redis: client, MemoryBytes: -1})
	ctx := t.Context()
	const other = "SELECT price FROM item WHERE id = 11"

	for _, damage := range []func(key, otherKey string){
		func(key, _ string) { client.Set(ctx, key, "\xdd\xff\xff\xff\xff", time.Hour) },
		func(key, _ string) { client.SetRange(ctx, key, client.StrLen(ctx, key).Val()-6, "e") },
		func(key, _ string) { client.Del(ctx, key); client.LPush(ctx, key, "x") },
		func(key, otherKey string) { client.Copy(ctx, otherKey, key, 0, true) },
	} {
		cached(t, db, 100, price)
		cached(t, db, 200, other)
		var keys []string
		for _, key := range client.Keys(ctx, "*").Val() {
			if client.PTTL(ctx, key).Val() == -1 || !strings.HasPrefix(key, "cachedsql:") {
				t.Errorf("%s has no expiry, or no prefix", key)
			}
			if key != "cachedsql:log" && !strings.HasPrefix(key, "cachedsql:poll:") {
				keys = append(keys, key)
			}
		}
		for i, key := range keys {
			damage(key, keys[(i+1)%len(keys)])
		}
	}
	cached(t, db, 100, price)
	cached(t, db, 200, other)
	if s := cachetest.Stats(db); s.SharedHits == 0 || s.MemoryHits != 0 {
		t.Errorf("%+v", s)
	}
	if err := db.Close(); err != nil || client.Ping(ctx).Err() != nil {
		t.Errorf("Close gave %v, or closed the user's client", err)
	}
}

type tenantKey struct{}

func asTenant(t *testing.T, name string) context.Context {
	return context.WithValue(t.Context(), tenantKey{}, name)
}

func TestPgxHooksKeepTenantsApart(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "CREATE SCHEMA other", "CREATE TABLE other.item AS SELECT 10 AS id, 999 AS price")
	choose := func(ctx context.Context, conn *pgx.Conn) error {
		schema, _ := ctx.Value(tenantKey{}).(string)
		_, err := conn.Exec(ctx, "SELECT set_config('search_path', $1, false)", schema)
		return err
	}
	inner := stdlib.GetConnector(*testenv.Must(pgx.ParseConfig(d.DSN)), stdlib.OptionAfterConnect(choose), stdlib.OptionResetSession(choose))
	db := sql.OpenDB(testenv.Must(cachedpgx.Wrap(inner, cachedsql.Options{})))
	defer func() { _ = db.Close() }()
	for range 3 {
		hits(t, db, func() { want(asTenant(t, "public"), t, db, 100, price) })
		hits(t, db, func() { want(asTenant(t, "other"), t, db, 999, price) })
	}
	testenv.Must(db.ExecContext(asTenant(t, "other"), "UPDATE item SET price = 998"))
	want(asTenant(t, "public"), t, db, 100, price)
	want(asTenant(t, "other"), t, db, 998, price)
}

func TestMySQLHooksKeepTenantsApart(t *testing.T) {
	one, two := shop(t, testenv.MariaDB(t)), shop(t, testenv.MariaDB(t))
	config := testenv.Must(mysql.ParseDSN(one.DSN))
	if err := config.Apply(mysql.BeforeConnect(func(ctx context.Context, c *mysql.Config) error {
		c.DBName, _ = ctx.Value(tenantKey{}).(string)
		return nil
	})); err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(testenv.Must(cachedmysql.Wrap(testenv.Must(mysql.NewConnector(config)), cachedsql.Options{})))
	defer func() { _ = db.Close() }()
	db.SetMaxIdleConns(0)
	testenv.Must(db.ExecContext(asTenant(t, two.Name), "UPDATE item SET price = 2"))
	hits(t, db, func() { want(asTenant(t, one.Name), t, db, 100, price) })
	hits(t, db, func() { want(asTenant(t, two.Name), t, db, 2, price) })
}

func TestRowSecurityIsCachedOnlyUnderAScope(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "ALTER TABLE item ENABLE ROW LEVEL SECURITY", "CREATE POLICY mine ON item USING (id = current_setting('app.id')::int)")
	db := d.NewUser(t).OpenCached(t)
	conn := pin(t, db)
	const sum = "SELECT sum(price) FROM item"
	for range 2 {
		for id, value := range map[string]int{"10": 100, "11": 200} {
			exec(t, conn, "SET app.id = "+id)
			before := cachetest.Stats(db).Hits
			want(t.Context(), t, conn, value, sum)
			want(t.Context(), t, conn, value, sum)
			if cachetest.Stats(db).Hits != before {
				t.Fatal("a query without a scope was a hit")
			}
			hits(t, db, func() { want(cachedsql.WithScope(t.Context(), id), t, conn, value, sum) })
		}
	}
}

func TestReadCommittedTransactionsHitUntilTheyWrite(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		db := d.OpenCached(t)
		tx := testenv.Must(db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted}))
		defer func() { _ = tx.Rollback() }()
		hits(t, db, func() { want(t.Context(), t, tx, 100, price) })
		exec(t, db, "UPDATE item SET price = 1")
		hits(t, db, func() { want(t.Context(), t, tx, 1, price) })
		exec(t, tx, "UPDATE item SET price = 2")
		want(t.Context(), t, tx, 2, price)
		cached(t, db, 1, price)
		want(t.Context(), t, tx, 2, price)
	})
}
