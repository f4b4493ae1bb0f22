package wrapper

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func cachedOn(t *testing.T, db *sql.DB, q querier, value int, query string) {
	t.Helper()
	hits(t, db, func() { want(t.Context(), t, q, value, query) })
}

func TestChainedCompletionIsNotAnOpenTransaction(t *testing.T) {
	d := shop(t, testenv.MariaDB(t))
	db := d.OpenCached(t, "cache_no_polling=true")
	writer := pin(t, db)
	exec(t, writer, "SET completion_type = 'CHAIN'")
	want(t.Context(), t, writer, 100, price)
	cached(t, db, 100, price)
	exec(t, writer, "UPDATE item SET price = 1")
	cached(t, db, 1, price)

	exec(t, writer, "BEGIN")
	exec(t, writer, "COMMIT")
	exec(t, writer, "UPDATE item SET price = 2")
	cached(t, db, 1, price)
	exec(t, writer, "COMMIT AND NO CHAIN")
	cached(t, db, 2, price)
}

// Rows without content leave the connection free, so callers get away with closing them late.
func TestTransactionControlWhoseRowsAreClosedLate(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		db := shop(t, s).OpenCached(t, "cache_no_polling=true")
		writer := pin(t, db)
		late := func(statement string) *sql.Rows {
			rows := testenv.Must(writer.QueryContext(context.Background(), statement)) // The MySQL driver would go on watching any other.
			t.Cleanup(func() { _ = rows.Close() })
			return rows
		}

		rows := late("BEGIN")
		exec(t, writer, "UPDATE item SET price = 1")
		_ = rows.Close()
		cached(t, db, 100, price)
		exec(t, writer, "COMMIT")
		cached(t, db, 1, price)

		exec(t, writer, "BEGIN")
		rows = late("COMMIT")
		exec(t, writer, "UPDATE item SET price = 2")
		want(t.Context(), t, db, 2, price)
		exec(t, writer, "BEGIN")
		exec(t, writer, "UPDATE item SET price = 3")
		_ = rows.Close()
		want(t.Context(), t, writer, 3, price)
		cached(t, db, 2, price)
		exec(t, writer, "COMMIT")
		cached(t, db, 3, price)
	})
}

func moments(t *testing.T) *sql.DB {
	t.Helper()
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "CREATE TABLE moment (at timestamptz)", "INSERT INTO moment VALUES ('2020-01-01 00:00+00')")
	return d.OpenCached(t, "timezone=UTC")
}

func TestLocalSettingsEndWithTheirTransactionDespiteDDL(t *testing.T) {
	const hour = "SELECT extract(hour FROM at)::int FROM moment"
	db := moments(t)
	tokyo, local, migrator := pin(t, db), pin(t, db), pin(t, db)
	exec(t, tokyo, "SET TIME ZONE 'Asia/Tokyo'")
	exec(t, local, "BEGIN")
	exec(t, local, "SET LOCAL TIME ZONE 'Asia/Tokyo'")
	exec(t, migrator, "CREATE TABLE other (id INT)")
	cachedOn(t, db, tokyo, 9, hour)
	want(t.Context(), t, local, 9, hour)
	exec(t, local, "COMMIT")
	cachedOn(t, db, local, 0, hour)
	cached(t, db, 0, hour)
}

// PostgreSQL reads a literal when a statement is prepared, and pgx prepares every query and keeps it.
func TestALiteralReadInAnotherTimeZoneIsNotShared(t *testing.T) {
	const since = "SELECT count(*) FROM moment WHERE at >= '2020-01-01 05:00'"
	const toTokyo = "SET TIME ZONE 'Asia/Tokyo'"
	read := func(q querier) { _ = q.QueryRowContext(t.Context(), since).Scan(new(int)) }
	t.Run("set", func(t *testing.T) {
		db := moments(t)
		moved, fresh := pin(t, db), pin(t, db)
		cachedOn(t, db, moved, 0, since)
		exec(t, moved, toTokyo)
		read(moved)
		exec(t, fresh, toTokyo)
		cachedOn(t, db, fresh, 1, since)
	})
	t.Run("prepared", func(t *testing.T) {
		db := moments(t)
		moved, fresh := pin(t, db), pin(t, db)
		prepared := testenv.Must(moved.PrepareContext(t.Context(), since))
		defer func() { _ = prepared.Close() }()
		exec(t, moved, toTokyo)
		_ = prepared.QueryRow().Scan(new(int))
		exec(t, fresh, toTokyo)
		again := testenv.Must(fresh.PrepareContext(t.Context(), since))
		defer func() { _ = again.Close() }()
		hits(t, db, func() {
			var n int
			if err := again.QueryRow().Scan(&n); err != nil || n != 1 {
				t.Fatal(n, err)
			}
		})
	})
	t.Run("local", func(t *testing.T) {
		db := moments(t)
		moved := pin(t, db)
		exec(t, moved, "BEGIN")
		exec(t, moved, "SET LOCAL TIME ZONE 'Asia/Tokyo'")
		want(t.Context(), t, moved, 1, since)
		exec(t, moved, "COMMIT")
		read(moved)
		cached(t, db, 0, since)
	})
}

type panicky struct{}

func (panicky) Value() (driver.Value, error) { panic("no value") }

func TestAPanicLeavesNoWriteOpen(t *testing.T) {
	db := shop(t, testenv.PostgreSQL(t)).OpenCached(t)
	const update = "UPDATE item SET price = $1 RETURNING id"
	for _, write := range []func(){
		func() { _, _ = db.Exec(update, panicky{}) },
		func() { _ = db.QueryRow(update, panicky{}).Scan() },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			write()
		}()
		cached(t, db, 100, price)
	}
}

func TestRowCountReachesAWrite(t *testing.T) {
	d := shop(t, testenv.MariaDB(t))
	db := d.OpenCached(t)
	conn, migrator := pin(t, db), pin(t, db)
	const record = "UPDATE item SET price = ROW_COUNT() WHERE id = 10"

	exec(t, conn, "UPDATE item SET price = price + 1")
	exec(t, migrator, "CREATE TABLE other (id INT)")
	exec(t, conn, record)
	cached(t, db, 2, price)

	exec(t, conn, "CREATE TEMPORARY TABLE scratch (id INT)")
	exec(t, conn, "INSERT INTO scratch VALUES (1), (2), (3)")
	exec(t, conn, record)
	cached(t, db, 3, price)
}

func TestADeadConnectionsSettingsDieWithIt(t *testing.T) {
	d := shop(t, testenv.MariaDB(t))
	proxy := testenv.NewProxy(t, d.Addr)
	const third = "SELECT length(price / 3) FROM item WHERE id = 10"
	params := testenv.OnRedis(t)
	// This handle keeps the fence watched while the other is cut off.
	witness, db := d.OpenCached(t, params...), d.At(proxy.Addr).OpenCached(t, params...)
	db.SetMaxOpenConns(1)
	cached(t, witness, 7, third)
	exec(t, db, "SET div_precision_increment = 1")
	cached(t, db, 4, third)
	proxy.Cut()
	for range 3 {
		if db.Ping() == nil {
			t.Fatal("the database is within reach")
		}
	}
	eventually(t, "the connection is found dead", func() bool { return db.Ping() != nil })
	proxy.Heal()
	cached(t, db, 7, third)
}

func TestAWriteOnAnUnreadableSessionLeavesNoStaleRows(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "REVOKE EXECUTE ON FUNCTION pg_postmaster_start_time() FROM PUBLIC")
	db, writer := d.OpenCached(t, "cache_no_polling=true"), d.NewUser(t).OpenCached(t)
	cached(t, db, 100, price)
	want(t.Context(), t, writer, 100, price)
	value := 1
	if _, err := writer.ExecContext(t.Context(), "UPDATE item SET price = 1"); err != nil {
		value = 100
	}
	cached(t, db, value, price)
}

func TestRepeatedSettingsAreReadOnce(t *testing.T) {
	for name, c := range map[string]struct {
		server      func(testing.TB) *testenv.Server
		read, zone  string
		first, hour string
	}{
		"mariadb":  {testenv.MariaDB, "@@lc_time_names", "SET time_zone = ", "SET NAMES utf8mb4", "SELECT hour(from_unixtime(id)) FROM item WHERE id = 10"},
		"postgres": {testenv.PostgreSQL, "pg_is_in_recovery", "SET TIME ZONE INTERVAL ", "SET search_path = public", "SELECT extract(hour FROM to_timestamp(id))::int FROM item WHERE id = 10"},
	} {
		t.Run(name, func(t *testing.T) {
			d := shop(t, c.server(t))
			proxy := testenv.NewProxy(t, d.Addr)
			db := d.At(proxy.Addr).OpenCached(t)
			conn := pin(t, db)
			request := func(zone string, hour int) {
				exec(t, conn, c.first)
				exec(t, conn, c.zone+zone)
				want(t.Context(), t, conn, hour, c.hour)
			}
			hits(t, db, func() { request("'+03:00'", 3) })
			before := proxy.Count(c.read)
			for range 20 {
				request("'+03:00'", 3)
			}
			if reads := proxy.Count(c.read) - before; reads > 5 {
				t.Errorf("the session was read %d times", reads)
			}

			request("'+05:00'", 5)
			request("'+03:00'", 3)
			exec(t, conn, c.zone+"'+05:00'")
			want(t.Context(), t, conn, 5, c.hour)
			exec(t, conn, "BEGIN")
			exec(t, conn, c.zone+"'+03:00'")
			exec(t, conn, "COMMIT")
			request("'+05:00'", 5)
		})
	}
}

func TestNewConnectionsGetNewDefaults(t *testing.T) {
	const hour = "SELECT extract(hour FROM to_timestamp(id))::int FROM item WHERE id = 10"
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "ALTER DATABASE "+d.Name+" SET timezone = 'UTC'")
	db := d.OpenCached(t)
	old, migrator := pin(t, db), pin(t, db)
	cachedOn(t, db, old, 0, hour)
	exec(t, migrator, "ALTER DATABASE "+d.Name+" SET timezone = 'Asia/Tokyo'")
	cachedOn(t, db, old, 0, hour)
	cachedOn(t, db, pin(t, db), 9, hour)
}

func TestAProcedureThatAnotherProcessHasReplaced(t *testing.T) {
	d := shop(t, testenv.MariaDB(t))
	d.Exec(t, "CREATE PROCEDURE reprice() UPDATE item SET price = price + 1")
	params := testenv.OnRedis(t, "cache_no_polling=true")
	db, other := d.OpenCached(t, params...), d.OpenCached(t, params...)
	conn := pin(t, db)
	exec(t, conn, "CALL reprice()")
	cached(t, other, 101, price)
	exec(t, other, "CREATE OR REPLACE PROCEDURE reprice() BEGIN START TRANSACTION; UPDATE item SET price = 1; END")
	cached(t, other, 101, price)
	exec(t, conn, "CALL reprice()")
	cached(t, other, 101, price)
	exec(t, conn, "COMMIT")
	cached(t, other, 1, price)
}
