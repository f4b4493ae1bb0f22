package observe

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// plant makes an outside write under a cached query, and returns the number of differences that its next hit finds.
// The answer must be the database's either way.
func (a *app) plant(query string, writes ...string) (differences uint64) {
	a.t.Helper()
	plain := a.d.Open(a.t)
	a.savings.Check(1, func(int) string {
		a.run("DELETE FROM item")
		a.run("INSERT INTO item VALUES (1, 7, 100, 'a'), (2, 7, 200, 'b'), (3, 8, 200, 'c'), (4, 8, 300, 'd')")
		cached := a.hit(query)
		for _, write := range writes {
			testenv.Must(plain.Exec(write))
		}
		before := a.Stats()
		got, e := a.run(query)
		if want := testenv.Must(rowsOf(a.t.Context(), plain, query)); got != want || got == cached {
			a.t.Fatalf("%s gave %q, then %q; the database has %q", query, cached, got, want)
		}
		differences = a.Stats().Differences - before.Differences
		// No verdict is reached if the log is slow just then, and the entry is still a hit only if none was.
		_, again := a.run(query)
		stillCached := again.Outcome == cachedsql.MemoryHit && a.Stats().Differences == before.Differences
		hasVerdict := differences > 0 || stillCached
		if e.Outcome != cachedsql.MemoryHit || !hasVerdict {
			return fmt.Sprintf("%s was a %v and then a %v, with %d differences", query, e.Outcome, again.Outcome, differences)
		}
		return ""
	})
	return differences
}

func TestVerifyCatchesAnOutsideWriteAndInvalidatesEverywhere(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		redis := testenv.OnRedis(t)
		a, other := open(t, d, append(redis, "cache_verify=1")...), open(t, d, redis...)
		eventually(t, "the write is caught", func() bool {
			other.hit(price, 1)
			a.hit(price, 1)
			d.Exec(t, "UPDATE item SET price = price + 1 WHERE id = 1")
			a.run(price, 1)
			return a.Stats().Differences > 0
		})
		if got, want := other.hit(price, 1), testenv.Must(rowsOf(t.Context(), d.Open(t), d.Rebind(price), 1)); got != want {
			t.Errorf("the other process has %s, and the database %s", got, want)
		}
		if log := a.log.String(); !strings.Contains(log, "differs from the database's") || !strings.Contains(log, price) {
			t.Errorf("the log is %s", log)
		}
	})
}

func TestVerifyCountsOnlyWhatTheQueryRulesOut(t *testing.T) {
	t.Parallel()
	a := open(t, shop(t, testenv.PostgreSQL(t)), "cache_verify=1", "cache_max_result=4KiB")
	// PostgreSQL moves an updated row to the end of the table.
	const shuffle = "UPDATE item SET price = price WHERE id IN (1, 2)"
	for _, c := range []struct {
		query, write string
		want         uint64
	}{
		{"SELECT name FROM item", shuffle, 0},
		{"SELECT name FROM item LIMIT 2", shuffle, 0},
		{"SELECT id, name FROM item LIMIT 2", shuffle, 0},
		{"SELECT id, price FROM item ORDER BY price LIMIT 2", shuffle, 0},
		{"SELECT max(name) FROM (SELECT name FROM item LIMIT 2) x", shuffle, 0},
		{"SELECT name FROM item", "UPDATE item SET name = 'x' WHERE id = 3", 1},
		{"SELECT name FROM item LIMIT 9", "DELETE FROM item WHERE id = 3", 1},
		{"SELECT name FROM item WHERE id = 3 LIMIT 1", "UPDATE item SET name = 'x'", 1},
		{"SELECT * FROM item WHERE shelf = 7 ORDER BY id LIMIT 1", "UPDATE item SET name = 'x'", 1},
		{"SELECT name, price FROM item ORDER BY item.price DESC LIMIT 1", "INSERT INTO item VALUES (5, 7, 999, 'e')", 1},
		{"SELECT id FROM item", "INSERT INTO item (id) SELECT generate_series(10, 900)", 1},
	} {
		if got := a.plant(c.query, c.write); got != c.want {
			t.Errorf("%s after %s: %d differences, want %d", c.query, c.write, got, c.want)
		}
	}
}

func TestVerifyChecksItsShareOfHits(t *testing.T) {
	t.Parallel()
	a := open(t, shop(t, testenv.SQLite(t)), "cache_verify=0.1")
	for range 2001 {
		a.run(price, 1)
	}
	// That is seven standard deviations either way.
	if s := a.Stats(); s.Hits != 2000 || s.Verified < 105 || s.Verified > 295 {
		t.Errorf("%d of %d hits were verified", s.Verified, s.Hits)
	}
	a.d.Exec(t, "UPDATE item SET price = 5")
	if got := a.hit(price, 1); got != "5" || a.Stats().Differences > 0 {
		t.Errorf("SQLite notices an outside write by itself, yet got %s and %+v", got, a.Stats())
	}
}

func TestShadowModeAnswersFromTheDatabaseAndCountsWhatCachingWouldDo(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		a := open(t, d, "cache_mode=shadow")
		for _, query := range []string{"SELECT price FROM item WHERE id = 1", "/* @cache-stale 60 */ SELECT price FROM item WHERE id = 1"} {
			if got := a.plant(query, "UPDATE item SET price = 101"); got != 1 {
				t.Errorf("%s: %d differences", query, got)
			}
		}
		builds := 0
		for range 2 {
			testenv.Must(cachedsql.Fetch(t.Context(), a.Cache, "page", 0, func(context.Context) (int, error) { builds++; return 1, nil }))
		}
		if s := a.Stats(); builds != 2 || s.BypassReasons["cache off"] > 0 || s.Hits < 4 || s.Verified <= s.Differences || s.Saved <= 0 {
			t.Errorf("got %+v", s)
		}
	})
}

var mixedLoad = peer.NewTask("mixed", func(ctx context.Context, db *sql.DB, statements []string) error {
	var workers errgroup.Group
	for range 3 {
		workers.Go(func() error {
			for ctx.Err() == nil {
				if err := mixedStep(db, statements); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
})

const mixedWrites = 4

// mixedStep runs a read, or one time in ten one of the first statements, which write.
func mixedStep(db *sql.DB, statements []string) error {
	id := 1 + rand.N(4)
	if rand.N(10) > 0 {
		_, err := rowsOf(context.Background(), db, statements[mixedWrites+rand.N(len(statements)-mixedWrites)], id)
		return err
	}
	write := statements[rand.N(mixedWrites)]
	if rand.N(2) == 0 {
		_, err := db.Exec(write, id)
		return err
	}
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if _, err := tx.Exec(write, id); err != nil || rand.N(4) == 0 {
		return cmp.Or(err, tx.Rollback())
	}
	return tx.Commit()
}

func TestVerifyReportsNothingUnderAMixedLoadInTwoProcesses(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		statements := []string{
			"UPDATE item SET price = price + 1 WHERE id = ?",
			"UPDATE item SET shelf = 15 - shelf WHERE id = ?",
			"UPDATE item SET name = name WHERE id = ?",
			"INSERT INTO visit VALUES (?)",
			price,
			"SELECT id, price FROM item WHERE shelf = 7 AND id <> ?",
			"SELECT sum(price) FROM item WHERE id <= ?",
			"SELECT id FROM item WHERE id <> ? LIMIT 2",
			"SELECT id, shelf FROM item WHERE id <> ? ORDER BY shelf LIMIT 1",
			"SELECT count(*) FROM visit JOIN item ON n = id WHERE id = ?",
		}
		for i := range statements {
			statements[i] = d.Rebind(statements[i])
		}
		dsn := d.With(testenv.OnRedis(t, "cache_verify=1")...)
		peers := []*peer.Peer{peer.Start(t, d.Cached, dsn), peer.Start(t, d.Cached, dsn)}
		for _, p := range peers {
			testenv.Must(0, mixedLoad.Start(p, statements))
		}
		for _, p := range peers {
			eventually(t, "enough hits have been verified among writes", func() bool {
				s := p.Stats()
				return s.Verified >= 500 && s.Voided >= 100 && s.Writes >= 100
			})
		}
		for _, p := range peers {
			if s := p.Stats(); s.Differences > 0 {
				t.Errorf("got %+v", s)
			} else {
				t.Logf("%d hits, %d verified, %d writes", s.Hits, s.Verified, s.Writes)
			}
		}
	})
}
