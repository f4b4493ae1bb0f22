package cachedsqlite

import (
	"database/sql"
	"testing"

	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

const items = `CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO items VALUES (1, 10), (2, 20);
	CREATE TABLE log (n); CREATE VIEW total AS SELECT sum(n) AS n FROM items`

type cached struct {
	*sql.DB
	t *testing.T
}

func open(t *testing.T, dsn string) cached {
	return prepare(t, testenv.Must(sql.Open("cachedsqlite", dsn)))
}

func prepare(t *testing.T, db *sql.DB) cached {
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	c := cached{db, t}
	c.exec(items)
	return c
}

func (c cached) exec(statement string) {
	c.t.Helper()
	if _, err := c.Exec(statement); err != nil {
		c.t.Fatalf("%s: %v", statement, err)
	}
}

// read checks the one value that the query gives, and reports whether it came from the cache.
func (c cached) read(query string, want int) (hit bool) {
	c.t.Helper()
	cache, _ := cachedsql.From(c.DB)
	before := cache.Stats().Hits
	var got int
	if err := c.QueryRow(query).Scan(&got); err != nil || got != want {
		c.t.Fatalf("%s: got %d, %v, want %d", query, got, err, want)
	}
	return cache.Stats().Hits > before
}

// settle checks that the query is right at once, and a hit the next time.
func (c cached) settle(query string, want int) {
	c.t.Helper()
	if c.read(query, want); !c.read(query, want) {
		c.t.Errorf("%s: no hit", query)
	}
}

func TestHitsFollowWritesFromInsideAndOutside(t *testing.T) {
	for _, mode := range []string{"wal", "delete"} {
		t.Run(mode, func(t *testing.T) {
			dsn := newPath(t) + noSync + "&_journal=" + mode
			c, outside := open(t, dsn+"&cache_ttl=1h"), outsider(t, dsn)
			const query = "SELECT n FROM total"
			c.settle(query, 30)
			c.exec("INSERT INTO log VALUES (1)")
			if !c.read(query, 30) {
				t.Error("a write to another table cost the entry")
			}
			c.exec("UPDATE items SET n = 11 WHERE id = 1")
			c.settle(query, 31)
			outside("UPDATE items SET n = 12 WHERE id = 1")
			c.settle(query, 32)

			outside("CREATE TRIGGER bump AFTER INSERT ON log BEGIN UPDATE items SET n = n + 1; END")
			c.exec("INSERT INTO log VALUES (1)")
			c.settle(query, 34)
			c.exec("INSERT INTO log VALUES (1)")
			c.settle(query, 36)
		})
	}
}

func TestMemoryDatabasesShareNoEntries(t *testing.T) {
	a := open(t, ":memory:")
	b := prepare(t, sql.OpenDB(testenv.Must(NewConnector(":memory:", cachedsql.Options{}))))
	c := prepare(t, sql.OpenDB(testenv.Must(Wrap(testenv.Must(sqlite.NewConnector(":memory:")), cachedsql.Options{}))))
	b.exec("DELETE FROM items WHERE id = 1")
	c.exec("DELETE FROM items WHERE id = 2")
	for want, db := range map[int]cached{30: a, 20: b, 10: c} {
		db.settle("SELECT n FROM total", want)
	}
}

func TestRowidAffinityAndGeneratedColumnsLeaveNothingStale(t *testing.T) {
	c := open(t, ":memory:")
	c.exec("CREATE TABLE g (twice INT AS (id * 2), id INTEGER PRIMARY KEY, n INT); CREATE TABLE loose (k INT PRIMARY KEY, n INT)")
	c.exec("INSERT INTO g VALUES (1, 0); INSERT INTO loose VALUES (NULL, 1), ('a', 2)")
	for _, step := range []struct {
		query, write  string
		before, after int
	}{
		{"SELECT count(*) FROM items WHERE id = 3", "UPDATE items SET rowid = 3 WHERE id = 1", 0, 1},
		{"SELECT count(*) FROM items WHERE id = 4", "INSERT INTO items (oid, n) VALUES (4, 40)", 0, 1},
		{"SELECT max(_rowid_) FROM items", "UPDATE items SET id = 5 WHERE id = 4", 4, 5},
		{"SELECT n FROM items WHERE id = 5", "UPDATE items SET n = 50 WHERE rowid = 5", 40, 50},
		{"SELECT count(*) FROM items WHERE n = 7", "INSERT INTO items (n) VALUES ('7.0')", 0, 1},
		{"SELECT count(*) FROM g WHERE id = 8", "INSERT INTO g VALUES (8, 9)", 0, 1},
		{"SELECT count(*) FROM loose WHERE k = 3", "UPDATE loose SET k = 3.0 WHERE k = 'a'", 0, 1},
		{"SELECT count(*) FROM loose WHERE n = 1", "DELETE FROM loose WHERE k IS NULL", 1, 0},
	} {
		c.settle(step.query, step.before)
		c.exec(step.write)
		c.settle(step.query, step.after)
	}
}

func TestOnlyStableQueriesAreCached(t *testing.T) {
	c := open(t, newPath(t)+noSync)
	c.exec("CREATE VIRTUAL TABLE docs USING fts5 (body); ATTACH ':memory:' AS other; CREATE TABLE other.o (n)")
	c.settle("SELECT sum(value) FROM items, json_each('[1,2]') WHERE items.id = 1", 3)
	c.settle("SELECT count(*) FROM items WHERE date('2020-01-01', '+1 day') > '2020'", 2)
	for _, query := range []string{
		"SELECT count(*) FROM docs", "SELECT count(*) FROM docs('x')", "SELECT count(*) FROM o", "SELECT count(*) FROM other.o",
		"SELECT count(*) FROM items WHERE random() IS NULL", "SELECT count(*) FROM items WHERE date() IS NULL",
		"SELECT count(*) FROM pragma_index_list('items')",
	} {
		if c.read(query, 0); c.read(query, 0) {
			t.Errorf("%s: cached", query)
		}
	}
}

func TestSharedCacheDatabaseWorksUncached(t *testing.T) {
	c := open(t, "file:shared?mode=memory&cache=shared")
	c.read("SELECT n FROM total", 30)
	c.exec("DELETE FROM items WHERE id = 1")
	if c.read("SELECT n FROM total", 20); c.read("SELECT n FROM total", 20) {
		t.Error("cached")
	}
}

func TestPragmasThatNeedTheFileAloneSucceed(t *testing.T) {
	for _, pragma := range []string{"journal_mode=delete", "locking_mode=exclusive"} {
		c := open(t, newPath(t)+noSync+"&_journal=wal")
		c.settle("SELECT n FROM total", 30)
		for _, statement := range []string{"PRAGMA " + pragma, "BEGIN", "DELETE FROM items WHERE id = 1", "COMMIT"} {
			c.exec(statement)
		}
		c.read("SELECT n FROM total", 20)
	}
}
