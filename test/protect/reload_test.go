package protect

import (
	"context"
	"errors"
	"math"
	"math/big"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"go.uber.org/goleak"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestHotQueryIsReloadedByOneProcessWhileCallersGoOn(t *testing.T) {
	const ttl = 2 * time.Second
	length := 4 * time.Second
	if *full {
		length = 30 * time.Second
	}
	s := onPostgreSQL(t)
	apps := []*app{s.open(cachedsql.Options{TTL: ttl}), s.open(cachedsql.Options{TTL: ttl}), s.open(cachedsql.Options{TTL: ttl})}
	s.gate.slow()
	s.measure(1, func(id int) string {
		apps[0].read(t.Context(), item(id), 10*id)
		var mu sync.Mutex
		var slowest time.Duration
		outcomes, duringReload := map[cachedsql.Outcome]int64{}, 0
		end := time.Now().Add(length)
		runs := s.runs(crowd(6, func(i int) {
			for ; time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
				began, reloading := time.Now(), s.gate.holding.Load() > 0
				outcome := apps[i%len(apps)].read(t.Context(), item(id), 10*id)
				mu.Lock()
				outcomes[outcome]++
				slowest = max(slowest, time.Since(began))
				if reloading && s.gate.holding.Load() > 0 && isHit(outcome) {
					duringReload++
				}
				mu.Unlock()
			}
		}))
		t.Logf("in %v: %v, %d of them during %d runs; the slowest took %v", length, outcomes, duringReload, runs, slowest)
		reloads := runs - outcomes[cachedsql.Bypass]
		return unless(outcomes[cachedsql.Miss] == 0 && duringReload > 0, "callers waited. ") +
			unless(reloads >= int64(length/ttl) && reloads <= int64(length/time.Second), "%d reloads. ", reloads) +
			unless(!*full || slowest < slowQuery/2, "a call took %v", slowest)
	})
}

func TestRefreshGoesToTheDatabaseAndWarmsOtherProcesses(t *testing.T) {
	job := onPostgreSQL(t).open(cachedsql.Options{})
	web := job.open(cachedsql.Options{MemoryBytes: -1})
	job.until("the item is cached", func() bool { return isHit(job.read(t.Context(), item(1), 10)) })
	// Only a query that reaches the database can see this.
	job.direct.Exec(t, "UPDATE item SET v = 11 WHERE id = 1")
	job.until("the refreshed row is shared", func() bool {
		job.read(cachedsql.WithRefresh(t.Context()), item(1), 11)
		var v int
		runs := web.runs(func() { v, _ = web.value(t.Context(), item(1)) })
		return v == 11 && runs == 0
	})
	job.until("it is a hit", func() bool { return isHit(job.read(t.Context(), item(1), 11)) })
}

func staleItem(id int) string { return "/* @cache-stale 60 */ " + item(id) }

func TestStaleResultIsServedOnlyWithTheHintWhileOneWorkerReloads(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	for i, query := range []string{staleItem(1), item(2)} {
		id, ctx := i+1, []context.Context{t.Context(), cachedsql.WithStale(t.Context(), time.Minute)}[i]
		a.cache(ctx, query, 10*id)
		a.update(id, 1)
		stale := func(int) {
			if outcome := a.read(ctx, query, 10*id); outcome != cachedsql.StaleHit {
				t.Errorf("%s was a %v", query, outcome)
			}
		}
		end := a.catch(func() { stale(0) })
		if runs := a.runs(func() { crowd(20, stale)() }); runs > 0 {
			t.Errorf("%d more reloads", runs)
		}
		end(true)
		a.until("the reload is visible", func() bool { v, _ := a.value(ctx, query); return v == 1 })
	}
	if reloads := a.Stats().Reloads; reloads < 2 {
		t.Errorf("%d reloads", reloads)
	}

	a.update(2, 2)
	a.read(t.Context(), item(2), 2)
}

func TestStaleResultIsNeverOlderThanAllowed(t *testing.T) {
	const allowed = 300 * time.Millisecond
	a := onSQLite(t).open(cachedsql.Options{})
	ctx := cachedsql.WithStale(t.Context(), allowed)
	a.cache(ctx, item(1), 10)
	a.update(1, 11)
	time.Sleep(allowed)
	a.read(ctx, item(1), 11)
}

func TestExpiredResultIsServedStale(t *testing.T) {
	const ttl = 100 * time.Millisecond
	a := onSQLite(t).open(cachedsql.Options{TTL: ttl})
	a.read(cachedsql.WithStale(t.Context(), math.MaxInt64), item(1), 10)
	time.Sleep(ttl)
	if outcome := a.read(cachedsql.WithStale(t.Context(), math.MaxInt64), item(1), 10); outcome != cachedsql.StaleHit {
		t.Errorf("it was a %v", outcome)
	}
}

func TestTransactionSeesItsOwnWriteDespiteTheHint(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	a.cache(t.Context(), staleItem(1), 10)
	tx, err := a.db.Begin()
	a.ok(err)
	_, err = tx.Exec("UPDATE item SET v = 11 WHERE id = 1")
	var v int
	err = errors.Join(err, tx.QueryRow(staleItem(1)).Scan(&v), tx.Rollback())
	if err != nil || v != 11 {
		t.Errorf("got %d, %v", v, err)
	}
}

func TestStaleResultsFollowTheDatabaseWhileRedisIsDown(t *testing.T) {
	s, server := onPostgreSQL(t), testenv.StartRedis(t)
	s.redisURL = server.URL
	a := s.open(cachedsql.Options{})
	a.cache(t.Context(), staleItem(1), 10)
	a.cache(t.Context(), item(1), 10)
	server.Kill()
	a.until("the result is served stale", func() bool { return a.read(t.Context(), staleItem(1), 10) == cachedsql.StaleHit })
	a.update(1, 11)
	a.read(t.Context(), item(1), 11)
	before := a.Stats()
	a.until("the reload is visible", func() bool { v, _ := a.value(t.Context(), staleItem(1)); return v == 11 })
	if after := a.Stats(); after.Misses+after.Bypasses != before.Misses+before.Bypasses {
		t.Errorf("a caller went to the database: %+v", after)
	}
}

func TestStaleResultsOutlastTheDatabaseForAsLongAsAllowed(t *testing.T) {
	s := onPostgreSQL(t)
	link := testenv.NewProxy(t, s.direct.Addr)
	s.gate = newGate(t, link.Addr)
	a := s.open(cachedsql.Options{})
	brief := cachedsql.WithStale(t.Context(), time.Second)
	a.cache(t.Context(), staleItem(1), 10)
	a.cache(t.Context(), item(2), 20)
	a.cache(brief, item(3), 30)
	label := func() (int, error) {
		return cachedsql.Fetch(cachedsql.WithStale(t.Context(), time.Minute), a.Cache, "label", 0, a.query(item(4)))
	}
	a.until("the fragment is built", func() bool { return a.runs(func() { _, _ = label() }) == 0 })

	link.Cut()
	a.until("only the lenient queries are answered", func() bool {
		a.read(t.Context(), staleItem(1), 10)
		_, plain := a.value(t.Context(), item(2))
		_, late := a.value(brief, item(3))
		return plain != nil && late != nil
	})
	crowd(8, func(int) { a.read(t.Context(), staleItem(1), 10) })()
	if v, err := label(); v != 40 {
		t.Errorf("the fragment is %d, %v", v, err)
	}

	a.direct.Exec(t, "UPDATE item SET v = 11 WHERE id = 1")
	link.Heal()
	a.until("the reload is visible", func() bool { v, _ := a.value(t.Context(), staleItem(1)); return v == 11 })
}

func TestReloadUsesItsOwnCopyOfTheArguments(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	query := strings.Replace(staleItem(1), "= 1", "= $1", 1)
	statement, err := a.db.Prepare(query)
	a.ok(err)
	defer statement.Close()
	read := func() (v int) {
		id := big.NewInt(1)
		a.ok(statement.QueryRow(pgtype.Numeric{Int: id, Valid: true}).Scan(&v))
		id.SetInt64(2)
		return v
	}
	a.until("the query is a hit", func() bool { return a.runs(func() { read() }) == 0 })
	a.update(1, 11)
	a.until("the reload is visible", func() bool { return read() == 11 })
	if a.Stats().Reloads == 0 {
		t.Error("there was no reload")
	}
}

// This test is not parallel, since it looks at all goroutines.
func TestNoReloadOutlivesClose(t *testing.T) {
	s := newSite(t, testenv.PostgreSQL(t))
	link := testenv.NewProxy(t, s.direct.Addr)
	s.gate = newGate(t, link.Addr)
	before := goleak.IgnoreCurrent()
	a := s.open(cachedsql.Options{})
	a.cache(t.Context(), staleItem(1), 10)
	ctx, building := cachedsql.WithStale(t.Context(), time.Minute), make(chan struct{})
	a.until("a fragment is stored", func() bool {
		a.ok(cachedsql.Set(ctx, a.Cache, "k", 1, 0))
		return a.Exists(t.Context(), "k")
	})
	a.ok(a.Delete(ctx, "k"))
	_, err := cachedsql.Fetch(ctx, a.Cache, "k", 0, func(ctx context.Context) (int, error) {
		close(building)
		<-ctx.Done()
		return 0, ctx.Err()
	})
	a.ok(err)
	<-building
	a.update(1, 11)
	end := a.catch(func() { a.read(t.Context(), staleItem(1), 10) })

	a.ok(a.db.Close())
	end(true)
	a.until("every connection is closed", func() bool { open, _ := link.Connections(); return open == 0 })
	goleak.VerifyNone(t, before)
}
