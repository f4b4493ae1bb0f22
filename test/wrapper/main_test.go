// Package wrapper checks, on real servers, that the caching drivers behave towards database/sql as the plain
// ones do.
package wrapper

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const price = "SELECT price FROM item WHERE id = 10"

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func shop(t *testing.T, s *testenv.Server) *testenv.Database {
	t.Helper()
	d := s.NewDatabase(t)
	d.Exec(t, "CREATE TABLE item (id INT PRIMARY KEY, price INT)", "INSERT INTO item VALUES (10, 100), (11, 200)")
	return d
}

// eachServer leaves out SQLite.
func eachServer(t *testing.T, f func(t *testing.T, d *testenv.Database)) {
	testenv.Both(t, func(t *testing.T, s *testenv.Server) { f(t, shop(t, s)) })
}

func pin(t *testing.T, db *sql.DB) *sql.Conn {
	t.Helper()
	conn := testenv.Must(db.Conn(t.Context()))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func exec(t *testing.T, q querier, statement string) {
	t.Helper()
	if _, err := q.ExecContext(t.Context(), statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

func want(ctx context.Context, t *testing.T, q querier, value int, query string, args ...any) {
	t.Helper()
	var got int
	if err := q.QueryRowContext(ctx, query, args...).Scan(&got); err != nil || got != value {
		t.Fatalf("%s gave %d, %v; want %d", query, got, err, value)
	}
}

// eventually gives up before an open write would expire by itself.
var eventually = testenv.Within(20 * time.Second)

// hits repeats read, which checks its own result, until the cache of db answers it.
func hits(t *testing.T, db *sql.DB, read func()) {
	t.Helper()
	eventually(t, "the query is a hit", func() bool { return cachetest.Hit(db, read) })
}

func cached(t *testing.T, db *sql.DB, value int, query string, args ...any) {
	t.Helper()
	hits(t, db, func() { want(t.Context(), t, db, value, query, args...) })
}
