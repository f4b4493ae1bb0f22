package orms

import (
	dbsql "database/sql"
	"reflect"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// patience is how long a busy machine may take to give a hit. A wrong result is never retried.
const patience = 10 * time.Second

func TestMain(m *testing.M) { testenv.Main(m) }

// eachDatabase runs f on an empty database of each server.
func eachDatabase(t *testing.T, f func(t *testing.T, d *testenv.Database)) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) { f(t, newDatabase(t, s)) })
}

func eachPostgreSQL(t *testing.T, f func(t *testing.T, d *testenv.Database)) {
	for name, server := range map[string]func(testing.TB) *testenv.Server{"postgres": testenv.PostgreSQL, "postgres-next": testenv.PostgreSQLNext} {
		t.Run(name, func(t *testing.T) { f(t, newDatabase(t, server(t))) })
	}
}

func newDatabase(t *testing.T, s *testenv.Server) *testenv.Database {
	return withTimes(s.NewDatabase(t))
}

// withTimes has MySQL's driver return times as time.Time, which the libraries need.
func withTimes(d *testenv.Database) *testenv.Database {
	if d.Family == sql.MySQL {
		d.DSN = d.With("parseTime=true")
	}
	return d
}

// cachedDSN has Redis in it, where the database uses that.
func cachedDSN(t *testing.T, d *testenv.Database) string {
	if d.Family == sql.SQLite {
		return d.DSN
	}
	return d.With("cache_redis="+testenv.Redis(t).URL, "cache_prefix="+d.Server.Name+d.Name)
}

// A pair is one library's handle on one database, with and without the cache.
type pair[H any] struct {
	cached, plain H
	cache         *cachedsql.Cache
}

// openPair puts a library on top of the caching and the plain driver.
func openPair[H any](t *testing.T, d *testenv.Database, library func(*dbsql.DB) H) pair[H] {
	db, err := dbsql.Open(d.Cached, cachedDSN(t, d))
	must(t, err)
	return pair[H]{library(db), library(d.Open(t)), own(t, db)}
}

// own closes a caching handle at the end of the test, and returns its cache.
func own(t *testing.T, db *dbsql.DB) *cachedsql.Cache {
	t.Helper()
	closeAtEnd(t, db)
	cache, ok := cachedsql.From(db)
	if !ok {
		t.Fatal("the handle has no cache")
	}
	return cache
}

func closeAtEnd(t *testing.T, db *dbsql.DB) {
	t.Cleanup(func() { must(t, db.Close()) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// agree reads through the cache and then without it. It reports whether every query was a hit.
func agree[H, T any](t *testing.T, p pair[H], read func(H) (T, error)) (_ T, allHits bool) {
	t.Helper()
	before := p.cache.Stats()
	got, err := read(p.cached)
	must(t, err)
	after := p.cache.Stats()
	want, err := read(p.plain)
	must(t, err)
	equal(t, "through the cache", got, want)
	return got, after.Hits > before.Hits && after.Misses == before.Misses && after.Bypasses == before.Bypasses
}

// hit repeats a read until the cache answers all of its queries.
func hit[H, T any](t *testing.T, p pair[H], read func(H) (T, error)) T {
	t.Helper()
	deadline := time.Now().Add(patience)
	for {
		if got, allHits := agree(t, p, read); allHits {
			return got
		}
		if time.Now().After(deadline) {
			t.Fatalf("no hit: %+v", p.cache.Stats())
		}
	}
}

// follows checks that each write changes the result of a cached read at once, and that hits then resume.
func follows[H, T any](t *testing.T, p pair[H], read func(H) (T, error), writes ...func(H) error) T {
	t.Helper()
	last := hit(t, p, read)
	for i, write := range writes {
		if err := write(p.cached); err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
		next := hit(t, p, read)
		if reflect.DeepEqual(last, next) {
			t.Fatalf("write %d proves nothing: the result is still %+v", i, next)
		}
		last = next
	}
	return last
}

// createAuthors makes the table that the libraries without a migrator use.
func createAuthors(t *testing.T, d *testenv.Database) {
	d.Exec(t, "CREATE TABLE authors (id BIGINT PRIMARY KEY, name VARCHAR(40) NOT NULL, bio TEXT)",
		"INSERT INTO authors VALUES (1, 'ann', NULL), (2, 'bob', ''), (3, 'cy', 'poet')")
}

type authorRow struct {
	ID   int64
	Name string
	Bio  dbsql.NullString
}
