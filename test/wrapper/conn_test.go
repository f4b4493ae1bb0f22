package wrapper

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func TestHitsNeitherDialNorPrepareNorPing(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		t.Parallel()
		proxy := testenv.NewProxy(t, d.Addr)
		db := d.At(proxy.Addr).OpenCached(t, testenv.OnRedis(t)...)
		query := d.Rebind("SELECT price FROM item WHERE id = ?")
		prepared := testenv.Must(db.Prepare(query))
		defer func() { _ = prepared.Close() }()
		viaStatement := func() *sql.Rows { return testenv.Must(prepared.Query(10)) }

		// An overloaded machine makes the cache fall back on the database, so a round may have to be repeated.
		eventually(t, "a round of hits sends nothing", func() bool {
			cached(t, db, 100, query, 10)
			hits(t, db, func() { _ = viaStatement().Close() })
			time.Sleep(1100 * time.Millisecond) // pgx pings a connection that has been idle for a second.
			before, hitsBefore := proxy.Sent(), cachetest.Stats(db).Hits

			// Rows that are open hold their connections, which makes the pool ask for new ones.
			var open []*sql.Rows
			for range 8 {
				open = append(open, testenv.Must(db.Query(query, 10)), viaStatement())
			}
			for _, rows := range open {
				var got int
				if !rows.Next() || rows.Scan(&got) != nil || got != 100 || rows.Close() != nil {
					t.Fatal(got, rows.Err())
				}
			}
			after := proxy.Sent()
			if cachetest.Stats(db).Hits-hitsBefore != 16 {
				return false
			}
			if len(after) != len(before) {
				t.Fatalf("hits dialled %d connections", len(after)-len(before))
			}
			for i := range before {
				// Closing a spare connection sends a few bytes of goodbye.
				if bytes.Contains(before[i], []byte(query)) && len(after[i]) > len(before[i])+16 || bytes.Contains(after[i][len(before[i]):], []byte("ping")) {
					t.Fatalf("hits sent %q", after[i][len(before[i]):])
				}
			}
			return true
		})
	})
}

func TestAConnectionThatTheServerDroppedIsReplaced(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		t.Parallel()
		proxy := testenv.NewProxy(t, d.Addr)
		db := d.At(proxy.Addr).OpenCached(t, testenv.OnRedis(t)...)
		update := testenv.Must(db.Prepare("UPDATE item SET price = price + 1"))
		defer func() { _ = update.Close() }()
		drop := func() {
			proxy.Cut()
			proxy.Heal()
			time.Sleep(1100 * time.Millisecond) // Only then does pgx check.
		}
		drop()
		if err := db.Ping(); err != nil {
			t.Fatal(err)
		}
		drop()
		conn := testenv.Must(db.Conn(t.Context()))
		exec(t, conn, "UPDATE item SET price = 1")
		_ = conn.Close()
		testenv.Must(update.Exec())
		cached(t, db, 2, price)
	})
}

func TestErrorsAreThePlainDrivers(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		d := shop(t, s)
		attempts := map[string]func(db *sql.DB) error{
			"duplicate": func(db *sql.DB) error { _, err := db.Exec("INSERT INTO item VALUES (10, 1)"); return err },
			"syntax":    func(db *sql.DB) error { return db.QueryRow("SELECT FROM WHERE").Scan() },
			"column":    func(db *sql.DB) error { return db.QueryRow("SELECT nothing FROM item").Scan() },
			"prepare":   func(db *sql.DB) error { _, err := db.Prepare("SELECT nothing FROM item"); return err },
			"no rows":   func(db *sql.DB) error { return db.QueryRow("SELECT id FROM item WHERE id = 0").Scan() },
			"too many":  func(db *sql.DB) error { return db.QueryRow(d.Rebind(price+" AND 1 = ?"), 1, 2).Scan(new(int)) },
			"argument":  func(db *sql.DB) error { return db.QueryRow(d.Rebind(price+" AND 1 = ?"), struct{}{}).Scan(new(int)) },
			"named": func(db *sql.DB) error {
				return db.QueryRow(d.Rebind(price+" AND 1 = ?"), sql.Named("a", 1)).Scan(new(int))
			},
			"unsigned": func(db *sql.DB) error { return db.QueryRow(d.Rebind(price+" AND 1 < ?"), uint64(1<<63)).Scan(new(int)) },
			"level": func(db *sql.DB) error {
				tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelLinearizable})
				if err == nil {
					err = tx.Rollback()
				}
				return err
			},
		}
		plain, db := d.Open(t), d.OpenCached(t)
		for name, attempt := range attempts {
			want := attempt(plain)
			for range 3 {
				if got := attempt(db); reflect.TypeOf(got) != reflect.TypeOf(want) || fmt.Sprint(got) != fmt.Sprint(want) {
					t.Errorf("%s: got %T %v, want %T %v", name, got, got, want, want)
				}
			}
		}
	})
}

func TestSeveralResultSets(t *testing.T) {
	db := shop(t, testenv.MariaDB(t)).OpenCached(t, "multiStatements=true")
	cached(t, db, 100, price)
	rows := testenv.Must(db.Query(price + "; UPDATE item SET price = 5; SELECT id, price FROM item WHERE id = 10"))
	var before, id, after int
	if !rows.Next() || rows.Scan(&before) != nil || !rows.NextResultSet() || !rows.Next() || rows.Scan(&id, &after) != nil || rows.Close() != nil {
		t.Fatal(rows.Err())
	}
	if before != 100 || after != 5 {
		t.Errorf("got %d and %d", before, after)
	}
	cached(t, db, 5, price)
}

func TestFoundRowsFollowsAHit(t *testing.T) {
	db := shop(t, testenv.MariaDB(t)).OpenCached(t)
	conn := pin(t, db)
	hits(t, db, func() {
		want(t.Context(), t, conn, 1, "SELECT 1")
		want(t.Context(), t, conn, 10, "SELECT id FROM item WHERE id > ? ORDER BY id", 0)
	})
	want(t.Context(), t, conn, 2, "SELECT FOUND_ROWS()")
}

func TestCopyFromLeavesNoStaleRows(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	params := testenv.OnRedis(t)
	db, other := d.OpenCached(t, params...), d.OpenCached(t, params...)
	const count = "SELECT count(*) FROM item"
	for i, inTx := range []bool{false, true} {
		cached(t, other, 2+i, count)
		conn := testenv.Must(db.Conn(t.Context()))
		if inTx {
			exec(t, conn, "BEGIN")
		}
		err := conn.Raw(func(driverConn any) error {
			inner, err := cachedsql.Unwrap(driverConn)
			if err == nil {
				want(t.Context(), t, other, 2+i, count)
				_, err = inner.(*stdlib.Conn).Conn().CopyFrom(t.Context(), pgx.Identifier{"item"}, []string{"id"}, pgx.CopyFromRows([][]any{{i}}))
			}
			return err
		})
		if inTx {
			exec(t, conn, "SELECT 1")
			cached(t, other, 2+i, count)
			exec(t, conn, "COMMIT")
		}
		want(t.Context(), t, other, 3+i, count)
		if err := errors.Join(err, conn.Close()); err != nil {
			t.Fatal(err)
		}
	}
	cached(t, other, 4, count)
}

func TestReturningIsInvalidatedOnlyOnceItHasCommitted(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	db := d.OpenCached(t)
	const count = "SELECT count(*) FROM item"
	cached(t, db, 2, count)
	rows := testenv.Must(db.Query("INSERT INTO item SELECT n, n FROM generate_series(100, 20099) n RETURNING repeat('x', 2000)"))
	for range 3 {
		want(t.Context(), t, db, 2, count) // The server is stuck sending rows, and has not committed.
	}
	if err := rows.Close(); err != nil {
		t.Fatal(err)
	}
	cached(t, db, 20002, count)
}

func TestAHugeResultStreamsInBoundedMemory(t *testing.T) {
	db := shop(t, testenv.PostgreSQL(t)).OpenCached(t)
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	cached(t, db, 100, price)
	before := heap()
	rows := testenv.Must(db.Query("SELECT repeat('x', 10000) FROM item, generate_series(1, 2500)"))
	n := 0
	for ; rows.Next(); n++ {
		if n%2000 == 0 && heap()-before > 8<<20 {
			t.Fatalf("the heap has grown by %d bytes at row %d", heap()-before, n)
		}
	}
	if s := cachetest.Stats(db); rows.Err() != nil || n != 5000 || s.Entries != 1 {
		t.Errorf("%d rows, %v, %d entries", n, rows.Err(), s.Entries)
	}
}
