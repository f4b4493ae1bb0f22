// Package soak holds the measurements that are too long or too sensitive to noise for CI. They run only when a
// flag asks for them: see "make soak" and "make outage".
package soak

import (
	"database/sql"
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

const (
	readRow  = "SELECT v, body FROM item WHERE id = $1"
	writeRow = "UPDATE item SET v = v + 1 WHERE id = $1"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

// newDatabase makes a table whose keys run from 1 to rows.
func newDatabase(t *testing.T, rows int) *testenv.Database {
	d := testenv.PostgreSQL(t).NewDatabase(t)
	d.Exec(t, "CREATE UNLOGGED TABLE item (id INT PRIMARY KEY, v BIGINT NOT NULL, body TEXT NOT NULL)")
	if _, err := d.Open(t).Exec("INSERT INTO item SELECT id, 0, md5(id::text) FROM generate_series(1, $1::int) id", rows); err != nil {
		t.Fatal(err)
	}
	d.Exec(t, "ANALYZE item")
	return d
}

func openCached(t *testing.T, d *testenv.Database, opts cachedsql.Options) (*sql.DB, *cachedsql.Cache) {
	opts.Logger = slog.New(slog.DiscardHandler)
	return cachetest.Open(t, d.Cached, d.DSN, opts)
}

func read(db *sql.DB, id int) error {
	var v int64
	var body string
	return db.QueryRow(readRow, id).Scan(&v, &body)
}

func write(db *sql.DB, id int) error {
	_, err := db.Exec(writeRow, id)
	return err
}
