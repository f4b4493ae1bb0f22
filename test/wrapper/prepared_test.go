package wrapper

import (
	"context"
	"database/sql"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func prepare(t *testing.T, conn *sql.Conn, text string) *sql.Stmt {
	t.Helper()
	s := testenv.Must(conn.PrepareContext(t.Context(), text))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func number(t *testing.T, row *sql.Row) (n int) {
	t.Helper()
	if err := row.Scan(&n); err != nil {
		t.Fatal(err)
	}
	return n
}

func wantRow(t *testing.T, value int, row *sql.Row) {
	t.Helper()
	if got := number(t, row); got != value {
		t.Fatalf("got %d, want %d", got, value)
	}
}

// Once a MySQL statement has been sent a number, it reads strings as numbers, and '07' equals '7'.
func TestAStatementThatHasBeenSentOtherTypes(t *testing.T) {
	d := shop(t, testenv.MySQL(t))
	d.Exec(t, "CREATE TABLE code (id VARBINARY(20) PRIMARY KEY, n INT)", "INSERT INTO code VALUES ('7', 1), ('07', 2)")
	db := d.OpenCached(t, "cache_no_polling=true")
	cached(t, db, 100, price)

	const count = "SELECT count(*) FROM code WHERE id = ?"
	mixed, fresh := prepare(t, pin(t, db), count), prepare(t, pin(t, db), count)
	wantRow(t, 2, mixed.QueryRow(7))
	wantRow(t, 2, mixed.QueryRow("7"))
	hits(t, db, func() { wantRow(t, 1, fresh.QueryRow("7")) })
	wantRow(t, 0, fresh.QueryRow(nil))
	hits(t, db, func() { wantRow(t, 1, fresh.QueryRow("07")) })

	above := prepare(t, pin(t, db), "SELECT count(*) FROM item WHERE id > ?")
	for least, n := range map[any]int{uint64(10): 1, -1: 2, uint64(math.MaxUint64): 0, -2: 2, uint64(9): 2} {
		hits(t, db, func() { wantRow(t, n, above.QueryRow(least)) })
	}

	const read = "SELECT n FROM code WHERE id = ?"
	update := prepare(t, pin(t, db), "UPDATE code SET n = n + 10 WHERE id = ?")
	testenv.Must(update.Exec(99))
	cached(t, db, 2, read, "07")
	testenv.Must(update.Exec("7"))
	cached(t, db, 12, read, "07")
}

// Where a parameter's type shows in the result, what a string holds and a NULL matter too.
func TestAStatementThatHasBeenSentWiderValues(t *testing.T) {
	db := shop(t, testenv.MySQL(t)).OpenCached(t)
	cached(t, db, 100, price)
	for _, c := range []struct {
		text         string
		wide, narrow any
		length       int
	}{
		{"SELECT length(price + ?) FROM item WHERE id = 10", "1.5", "2", 3},
		{"SELECT length(coalesce(?, id * 100000000000000000)) FROM item WHERE id = 10", 1.5, nil, 19},
		{"SELECT length(date_add(?, INTERVAL id DAY)) FROM item WHERE id = 10", noon, noon.Truncate(24 * time.Hour), 10},
	} {
		mixed, fresh := prepare(t, pin(t, db), c.text), prepare(t, pin(t, db), c.text)
		number(t, mixed.QueryRow(c.wide))
		if number(t, mixed.QueryRow(c.narrow)) == c.length {
			t.Errorf("%s: the statement has learnt nothing", c.text)
		}
		hits(t, db, func() { wantRow(t, c.length, fresh.QueryRow(c.narrow)) })
	}

	compares := prepare(t, pin(t, db), "SELECT count(*) FROM item WHERE (? IS NULL OR price >= ?) AND id IN (?, ?) LIMIT ?, ?")
	for _, least := range []any{"1.5", "20", nil} {
		hits(t, db, func() { wantRow(t, 2, compares.QueryRow(least, least, 10, 11, 0, 1)) })
	}
}

const until = "SELECT count(*) FROM visit WHERE at <= $1"

var noon = time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)

func visits(t *testing.T) *testenv.Database {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "CREATE TABLE visit (at date)", "CREATE SCHEMA exact", "CREATE TABLE exact.visit AS SELECT timestamp '2020-01-01 09:00' AS at")
	return d
}

// A parameter that was prepared as a date cuts noon to midnight.
func TestParameterTypesFromBeforeAChange(t *testing.T) {
	for _, route := range []string{"cache_statement", "cache_describe", "prepared"} {
		for name, change := range map[string]string{
			"DDL":  "ALTER TABLE visit ALTER at TYPE timestamp; INSERT INTO visit VALUES ('2020-01-01 09:00')",
			"path": "SET search_path = exact",
		} {
			t.Run(route+"/"+name, func(t *testing.T) {
				db := visits(t).OpenCached(t, "default_query_exec_mode="+strings.Replace(route, "prepared", "exec", 1))
				reader := func(conn *sql.Conn) func(time.Time) *sql.Row {
					if route == "prepared" {
						s := prepare(t, conn, until)
						return func(at time.Time) *sql.Row { return s.QueryRow(at) }
					}
					return func(at time.Time) *sql.Row { return conn.QueryRowContext(t.Context(), until, at) }
				}
				old, fresh := pin(t, db), pin(t, db)
				read := reader(old)
				hits(t, db, func() { wantRow(t, 0, read(noon)) })
				exec(t, old, "CREATE TABLE harmless (id int)")
				hits(t, db, func() { wantRow(t, 0, read(noon)) })

				if exec(t, old, change); name == "path" {
					exec(t, fresh, change)
				}
				eventually(t, "the old types are noticed", func() bool {
					wantRow(t, 0, read(noon))
					return cachetest.Stats(db).BypassReasons["prepared for other types"] > 0
				})
				read = reader(fresh)
				hits(t, db, func() { wantRow(t, 1, read(noon)) })
			})
		}
	}
}

// A parameter that was prepared as char(n) loses its trailing spaces.
func TestAWriteWithParameterTypesFromBeforeDDL(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "CREATE TABLE code (id char(2) PRIMARY KEY, n int)", "INSERT INTO code VALUES ('a', 0)")
	db := d.OpenCached(t, "cache_no_polling=true")
	old := pin(t, db)
	write := func(code string) {
		tx := testenv.Must(old.BeginTx(t.Context(), nil))
		testenv.Must(tx.Exec("UPDATE item SET price = price + 1 WHERE id = $1", 11))
		testenv.Must(tx.Exec("UPDATE code SET n = n + 1 WHERE id = $1", code))
		if err := tx.Commit(); err != nil {
			t.Fatal(err)
		}
	}
	write("a")
	exec(t, db, "ALTER TABLE code ALTER id TYPE text")
	const read = "SELECT n FROM code WHERE id = 'a'"
	cached(t, db, 1, read)
	cached(t, db, 100, price)
	write("a ")
	if !cachetest.Hit(db, func() { want(t.Context(), t, db, 100, price) }) {
		t.Error("a write whose types are still right has dropped another row")
	}
	cached(t, db, 2, read)
}

func TestAPooledServerConnectionKeepsItsPast(t *testing.T) {
	d := visits(t)
	d.Exec(t, "CREATE TABLE moment AS SELECT timestamptz '2020-01-01 00:00Z' AS at")
	pool := testenv.Must(pgxpool.New(t.Context(), d.With("pool_max_conns=8")))
	t.Cleanup(pool.Close)
	db := sql.OpenDB(testenv.Must(cachedpgx.Wrap(stdlib.GetPoolConnector(pool), cachedsql.Options{})))
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxIdleConns(0)
	cached(t, db, 100, price)

	const since = "SELECT count(*) FROM moment WHERE at >= '2020-01-01 05:00'"
	const pid = "SELECT pg_backend_pid()"
	first, fresh := pin(t, db), pin(t, db)
	exec(t, first, "SET TIME ZONE 'UTC'")
	want(t.Context(), t, first, 0, since)
	want(t.Context(), t, first, 0, until, noon)
	server := number(t, first.QueryRowContext(t.Context(), pid))
	exec(t, fresh, "ALTER TABLE visit ALTER at TYPE timestamp; INSERT INTO visit VALUES ('2020-01-01 09:00')")
	exec(t, fresh, "SET TIME ZONE 'Asia/Tokyo'")
	cachedOn(t, db, fresh, 100, price)
	// The server parses a statement again after DDL, and reads its literals anew.
	want(t.Context(), t, first, 0, since)
	_ = first.Close()

	again := pin(t, db)
	for number(t, again.QueryRowContext(t.Context(), pid)) != server {
		again = pin(t, db)
	}
	exec(t, again, "SET TIME ZONE 'Asia/Tokyo'")
	want(t.Context(), t, again, 0, since)
	want(t.Context(), t, again, 0, until, noon)
	cachedOn(t, db, fresh, 1, since)
	hits(t, db, func() { want(t.Context(), t, fresh, 1, until, noon) })
}

type toArchive struct{}

func (toArchive) RewriteQuery(_ context.Context, _ *pgx.Conn, text string, args []any) (string, []any, error) {
	return strings.ReplaceAll(text, "item", "archive"), args, nil
}

func TestAnArgumentThatRewritesTheStatement(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	d.Exec(t, "CREATE TABLE archive AS SELECT 10 AS id, 1 AS price")
	db := d.OpenCached(t, "cache_no_polling=true")
	const archived = "SELECT price FROM archive"
	cached(t, db, 1, archived)
	testenv.Must(db.Exec("UPDATE item SET price = $1", toArchive{}, 2))
	cached(t, db, 2, archived)
	want(t.Context(), t, db, 3, "UPDATE item SET price = 3 RETURNING price", &toArchive{})
	want(t.Context(), t, db, 3, price, toArchive{})
	cached(t, db, 100, price)
	cached(t, db, 3, archived)

	testenv.Must(db.Exec("UPDATE item SET price = @price", pgx.NamedArgs{"price": 4}))
	if !cachetest.Hit(db, func() { want(t.Context(), t, db, 3, archived) }) {
		t.Error("named arguments have dropped another table")
	}
	cached(t, db, 4, price)
}

func TestAConstantThatAPlanHasPrinted(t *testing.T) {
	db := shop(t, testenv.PostgreSQL(t)).OpenCached(t)
	first, fresh := pin(t, db), pin(t, db)
	exec(t, fresh, "SET extra_float_digits = -10")
	for _, c := range []struct {
		constant    string
		long, short int
	}{{"(1 / 3::float8)::text", 18, 7}, {"CAST(sqrt(2) AS varchar)", 18, 6}, {"'' || pi()", 17, 6}} {
		query := "SELECT max(length(" + c.constant + ")) FROM item"
		exec(t, first, "RESET extra_float_digits")
		want(t.Context(), t, first, c.long, query)
		exec(t, first, "SET extra_float_digits = -10")
		number(t, first.QueryRowContext(t.Context(), query))
		cachedOn(t, db, fresh, c.short, query)
	}
}
