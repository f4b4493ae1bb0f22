package wrapper

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func TestAReloadOfTheConfiguration(t *testing.T) {
	server := testenv.StartPostgreSQL(t)
	reload := func(t *testing.T, d *testenv.Database, setting string, value int, query string) {
		d.Exec(t, "ALTER SYSTEM SET "+setting, "SELECT pg_reload_conf()")
		plain := d.Open(t)
		eventually(t, "the server has reloaded", func() bool { return number(t, plain.QueryRow(query)) == value })
	}

	t.Run("a setting that the server reports", func(t *testing.T) {
		const hour = "SELECT extract(hour FROM to_timestamp(id))::int FROM item WHERE id = 10"
		d := shop(t, server)
		reload(t, d, "timezone = 'UTC'", 0, hour)
		db := d.OpenCached(t, "cache_no_polling=true")
		follows, stays := pin(t, db), pin(t, db)
		exec(t, stays, "SET TIME ZONE 'UTC'")
		cachedOn(t, db, stays, 200, "SELECT max(price) FROM item")
		cachedOn(t, db, follows, 100, price)

		reload(t, d, "timezone = 'Asia/Tokyo'", 9, hour)
		want(t.Context(), t, follows, 9, hour)
		cachedOn(t, db, stays, 0, hour)
		cachedOn(t, db, follows, 9, hour)
	})

	t.Run("one that it does not, on a connection that only hits", func(t *testing.T) {
		const digits = "SELECT length(share::text) FROM third"
		d := shop(t, server)
		d.Exec(t, "CREATE TABLE third AS SELECT 1 / 3::float8 AS share")
		db := d.OpenCached(t)
		follows, stays := pin(t, db), pin(t, db)
		exec(t, stays, "SET extra_float_digits = 1")
		cachedOn(t, db, follows, 18, digits)

		reload(t, d, "extra_float_digits = -5", 12, digits)
		eventually(t, "the poller has noticed", func() bool { return number(t, follows.QueryRowContext(t.Context(), digits)) == 12 })
		cachedOn(t, db, stays, 18, digits)
		cachedOn(t, db, follows, 12, digits)
	})
}

func sqliteFile(t *testing.T, statements string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a b.db")
	(&testenv.Database{Plain: "sqlite", DSN: path}).Exec(t, statements)
	return path
}

func openSQLite(t *testing.T, dsn string) *sql.DB {
	return (&testenv.Database{Cached: "cachedsqlite", DSN: dsn}).OpenCached(t)
}

func TestNewConnectionsOpenTheFileThatIsThereNow(t *testing.T) {
	link := func(target string) string {
		if err := os.Symlink(target, target+".link"); err != nil {
			t.Fatal(err)
		}
		return target + ".link"
	}
	for name, entry := range map[string]func(string) string{"file": filepath.Clean, "link": link} {
		t.Run(name, func(t *testing.T) {
			const read = "SELECT n FROM version"
			path, next := entry(sqliteFile(t, "CREATE TABLE version AS SELECT 1 AS n")), entry(sqliteFile(t, "CREATE TABLE version AS SELECT 2 AS n"))
			db := openSQLite(t, path)
			db.SetMaxIdleConns(0)
			cached(t, db, 1, read)
			if err := os.Rename(next, path); err != nil {
				t.Fatal(err)
			}
			cached(t, db, 2, read)
		})
	}
}

func TestTemporaryTablesThatAConnectionStartsWith(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		const count = "SELECT count(*) FROM member"
		path := sqliteFile(t, "CREATE TABLE member (id INTEGER PRIMARY KEY); CREATE TABLE banned (id INTEGER PRIMARY KEY); INSERT INTO member VALUES (1), (2)")
		sqlite.RegisterConnectionHook(func(c sqlite.ExecQuerierContext, dsn string) (err error) {
			if dsn == path {
				_, err = c.ExecContext(context.Background(), "CREATE TEMP VIEW member AS SELECT * FROM main.member WHERE id NOT IN banned", nil)
			}
			return err
		})
		db := openSQLite(t, path)
		db.SetMaxIdleConns(0)
		cached(t, db, 0, "SELECT count(*) FROM banned")
		want(t.Context(), t, db, 2, count)
		exec(t, db, "INSERT INTO banned VALUES (2)")
		want(t.Context(), t, db, 1, count)
		cached(t, db, 1, "SELECT count(*) FROM banned")
	})

	t.Run("mariadb", func(t *testing.T) {
		const count = "SELECT count(*) FROM cart"
		d := shop(t, testenv.StartMariaDB(t))
		app := d.NewUser(t)
		d.Exec(t, "CREATE TABLE cart (id INT PRIMARY KEY)", "GRANT ALL ON "+d.Name+".* TO "+app.User,
			"SET GLOBAL init_connect = 'CREATE TEMPORARY TABLE cart (id INT)'")
		db := app.OpenCached(t)
		full, empty := pin(t, db), pin(t, db)
		exec(t, full, "INSERT INTO cart VALUES (1)")
		cachedOn(t, db, full, 100, price)
		want(t.Context(), t, full, 1, count)
		want(t.Context(), t, empty, 0, count)
		if reasons := cachetest.Stats(db).BypassReasons; reasons["temporary table"] != 2 {
			t.Error(reasons)
		}
	})
}
