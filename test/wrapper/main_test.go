// Package wrapper checks, on real servers, that the caching drivers behave towards database/sql as the plain
// ones do.
package wrapper

import (
	"context"
	"crypto/rand"
	"database/sql"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/internal/testenv"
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
	t.Run("mariadb", func(t *testing.T) { f(t, shop(t, testenv.MariaDB(t))) })
	t.Run("postgres", func(t *testing.T) { f(t, shop(t, testenv.PostgreSQL(t))) })
}

func onRedis(t *testing.T, more ...string) []string {
	return append(more, "cache_redis="+testenv.Redis(t).URL, "cache_prefix="+rand.Text())
}

func stats(db *sql.DB) cachedsql.Stats {
	cache, _ := cachedsql.From(db)
	return cache.Stats()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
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

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// hits repeats read, which checks its own result, until the cache of db answers it.
func hits(t *testing.T, db *sql.DB, read func()) {
	t.Helper()
	eventually(t, "the query is a hit", func() bool {
		before := stats(db).Hits
		read()
		return stats(db).Hits > before
	})
}

func cached(t *testing.T, db *sql.DB, value int, query string, args ...any) {
	t.Helper()
	hits(t, db, func() { want(t.Context(), t, db, value, query, args...) })
}
