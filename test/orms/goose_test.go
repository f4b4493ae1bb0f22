package orms

import (
	dbsql "database/sql"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

var migrations = fstest.MapFS{
	"1_create.sql": {Data: []byte(`-- +goose Up
CREATE TABLE counters (n INT);
INSERT INTO counters VALUES (1);
-- +goose Down
DROP TABLE counters;
`)},
	"2_add.sql": {Data: []byte(`-- +goose Up
UPDATE counters SET n = n + 10;
-- +goose Down
UPDATE counters SET n = n - 10;
`)},
	"3_swap.sql": {Data: []byte(`-- +goose NO TRANSACTION
-- +goose Up
ALTER TABLE counters ADD COLUMN m INT DEFAULT 100;
ALTER TABLE counters RENAME COLUMN n TO old_n;
ALTER TABLE counters RENAME COLUMN m TO n;
-- +goose Down
ALTER TABLE counters DROP COLUMN n;
ALTER TABLE counters RENAME COLUMN old_n TO n;
`)},
}

// A deployment is one copy of an application, which migrates through the handle that it reads with.
type deployment struct {
	db    *dbsql.DB
	goose *goose.Provider
}

func deploy(t *testing.T, d *testenv.Database) pair[deployment] {
	return openPair(t, d, func(db *dbsql.DB) deployment {
		var provider *goose.Provider
		var err error
		switch d.Family {
		case sql.SQLite:
			provider, err = goose.NewProvider(goose.DialectSQLite3, db, migrations)
		case sql.MySQL:
			locker, lockErr := lock.NewMySQLTableLocker(lock.WithTableLockTimeout(50*time.Millisecond, 600), lock.WithTableLogger(slog.New(slog.DiscardHandler)))
			must(t, lockErr)
			provider, err = goose.NewProvider(goose.DialectMySQL, db, migrations, goose.WithLocker(locker))
		default:
			provider, err = gooseOnPostgreSQL(db, migrations)
		}
		must(t, err)
		return deployment{db, provider}
	})
}

func TestGooseMigratesUpAndDown(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		ctx := t.Context()
		p, other := deploy(t, d), deploy(t, d)
		up := func(on deployment) error { _, err := on.goose.UpByOne(ctx); return err }
		down := func(on deployment) error { _, err := on.goose.Down(ctx); return err }
		elsewhere := func(step func(deployment) error) func(deployment) error {
			return func(deployment) error { return step(other.cached) }
		}
		must(t, up(p.cached))
		equal(t, "counter", follows(t, p, counter, up, elsewhere(up), down, elsewhere(down), up), 11)

		version, _ := agree(t, other, func(on deployment) (int64, error) { return on.goose.GetDBVersion(ctx) })
		equal(t, "version", version, 2)
	})
}

func counter(on deployment) (n int, err error) {
	err = on.db.QueryRow("SELECT n FROM counters").Scan(&n)
	return n, err
}

func TestGooseAppliesEachMigrationOnceUnderItsLock(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		if d.Family == sql.SQLite {
			t.Skip("goose has no lock for SQLite")
		}
		ctx := t.Context()
		copies := []pair[deployment]{deploy(t, d), deploy(t, d), deploy(t, d)}
		_, err := copies[0].cached.goose.UpByOne(ctx)
		must(t, err)
		for _, p := range copies {
			hit(t, p, counter)
			_, err := p.cached.goose.Status(ctx) // Each has now read that the second migration is pending.
			must(t, err)
		}

		var all sync.WaitGroup
		errs := make([]error, len(copies))
		for i, p := range copies {
			all.Go(func() { _, errs[i] = p.cached.goose.UpTo(ctx, 2) })
		}
		all.Wait()
		must(t, errors.Join(errs...))
		for _, p := range copies {
			equal(t, "counter", hit(t, p, counter), 11)
		}
	})
}

// The lock is a SELECT that returns true, and a cached true would give it to everyone.
func TestGooseSessionLockExcludes(t *testing.T) {
	t.Parallel()
	eachPostgreSQL(t, func(t *testing.T, d *testenv.Database) {
		ctx, db := t.Context(), d.OpenCached(t)
		locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 1))
		must(t, err)
		first, err := db.Conn(ctx)
		must(t, err)
		defer first.Close()
		second, err := db.Conn(ctx)
		must(t, err)
		defer second.Close()

		must(t, locker.SessionLock(ctx, first))
		if locker.SessionLock(ctx, second) == nil {
			t.Fatal("two connections hold the lock")
		}
		must(t, locker.SessionUnlock(ctx, first))
		must(t, locker.SessionLock(ctx, second))
		must(t, locker.SessionUnlock(ctx, second))
	})
}
