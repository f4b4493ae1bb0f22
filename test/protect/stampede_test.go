package protect

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
	"github.com/cachedsql/cachedsql/store"
)

// arrival is how long a crowd takes to arrive. Under the race detector, one that came all at once would keep the
// processes so busy that Redis seemed down.
func arrival() time.Duration {
	if *full {
		return 0
	}
	return time.Second
}

func (s *site) stampede(peers []*peer.Peer, callers, id int) (wait func()) {
	return crowd(callers, func(i int) {
		time.Sleep(arrival() * time.Duration(i) / time.Duration(callers))
		if r := peers[i%len(peers)].Query(item(id)); r.Scalar() != strconv.Itoa(10*id) {
			s.Errorf("caller %d got %+v", i, r)
		}
	})
}

func TestThousandCallersInFourProcessesRunAColdQueryOnce(t *testing.T) {
	// MariaDB goes first because a connection costs it least, should a busy machine send every caller there.
	for i, server := range []func(testing.TB) *testenv.Server{testenv.MariaDB, testenv.PostgreSQL} {
		if i > 0 && !*full {
			break
		}
		s := newSite(t, server(t))
		peers := []*peer.Peer{s.start(), s.start(), s.start(), s.start()}
		for _, p := range peers {
			s.countFaults(p.Stats)
		}
		s.gate.slow()
		s.measure(1, func(id int) string {
			s.caching(peers...)
			began := time.Now()
			runs := s.runs(func() {
				var wait func()
				end := s.catch(func() { wait = s.stampede(peers, 1000, id) })
				time.Sleep(max(arrival(), slowQuery))
				end(true)
				wait()
			})
			t.Logf("%s: 1,000 callers, %d runs, %v", s.direct.Server.Name, runs, time.Since(began))
			return unless(runs == 1, "%d runs", runs)
		})
	}
}

func TestOthersFinishWhenTheFillingProcessIsKilled(t *testing.T) {
	s := newSite(t, testenv.MariaDB(t))
	rest := []*peer.Peer{s.start(), s.start(), s.start()}
	for _, p := range rest {
		s.countFaults(p.Stats)
	}
	s.gate.slow()
	s.measure(1, func(id int) string {
		filler := s.start()
		s.caching(rest...)
		end := s.catch(func() { crowd(10, func(int) { filler.Query(item(id)) }) })
		began := time.Now()
		runs := s.runs(func() {
			wait := s.stampede(rest, 750, id)
			filler.Kill()
			end(false)
			wait()
		})
		t.Logf("750 callers finished after %v, with %d more runs", time.Since(began), runs)
		return unless(runs == 1, "%d more runs", runs)
	})
}

func TestOneWaiterTakesOverFromALeaderThatLeaves(t *testing.T) {
	for _, cancelled := range []bool{true, false} {
		t.Run(map[bool]string{true: "cancelled", false: "disconnected"}[cancelled], func(t *testing.T) {
			a := onPostgreSQL(t).open(cachedsql.Options{})
			a.measure(3, func(id int) string {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				failure := make(chan error)
				end := a.catch(func() { go func() { _, err := a.value(ctx, item(id)); failure <- err }() })
				a.gate.slow()
				runs := a.runs(func() {
					wait := crowd(20, func(int) { a.read(t.Context(), item(id), 10*id) })
					time.Sleep(slowQuery / 4) // Whether the callers are waiting yet changes nothing that is checked.
					if cancelled {
						cancel()
						defer end(true)
					} else {
						end(false)
					}
					if err := <-failure; cancelled && !errors.Is(err, context.Canceled) {
						t.Errorf("the leader got %v", err)
					}
					wait()
				})
				return unless(runs == 1, "%d more runs", runs)
			})
		})
	}
}

func TestEveryCallerOfAFailingQueryGetsTheDatabasesError(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	a.gate.slow()
	crowd(10, func(int) {
		if _, err := a.value(t.Context(), strings.Replace(item(1), " v ", " 1 / (v - 10) ", 1)); err == nil || !strings.Contains(err.Error(), "division by zero") {
			t.Errorf("got %v", err)
		}
	})()
}

func TestWaiterLeavesWhenItsOwnContextEnds(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	other := a.open(cachedsql.Options{})
	a.measure(3, func(id int) (shortfall string) {
		var wait func()
		end := a.catch(func() { wait = crowd(1, func(int) { a.read(t.Context(), item(id), 10*id) }) })
		defer wait()
		defer end(true)
		for _, waiter := range []*app{a, other} {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			_, err := waiter.value(ctx, item(id))
			cancel()
			shortfall += unless(errors.Is(err, context.DeadlineExceeded), "a waiter got %v. ", err)
		}
		return shortfall
	})
}

func TestWaitersNeverGetRowsFromBeforeACompletedWrite(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	other := a.open(cachedsql.Options{})
	a.gate.slow()
	a.measure(3, func(id int) string {
		var leader func()
		end := a.catch(func() { leader = crowd(1, func(int) { a.read(t.Context(), item(id), 10*id) }) })
		other.update(id, 1)
		runs := a.runs(func() {
			wait := crowd(20, func(i int) { []*app{a, other}[i%2].read(t.Context(), item(id), 1) })
			time.Sleep(slowQuery / 4) // As above.
			end(true)
			wait()
		})
		leader()
		return unless(runs <= 2, "%d more runs", runs)
	})
}

func TestCallersStillCoalesceWhileWritesInvalidateEveryResult(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	a.gate.slow()
	a.measure(1, func(id int) string {
		var written atomic.Int64
		written.Store(int64(10 * id))
		ctx, cancel := context.WithCancel(t.Context())
		writer := crowd(1, func(int) {
			for ; ctx.Err() == nil; time.Sleep(slowQuery / 4) {
				a.update(id, int(written.Load())+1)
				written.Add(1)
			}
		})
		defer writer()
		defer cancel()
		runs := a.runs(crowd(40, func(i int) {
			time.Sleep(time.Duration(i) * slowQuery / 20)
			least := int(written.Load())
			if v, err := a.value(t.Context(), item(id)); err != nil || v < least {
				t.Errorf("got %d, %v after %d was written", v, err, least)
			}
		}))
		return unless(runs <= 5, "%d runs", runs)
	})
}

func TestCallerInATransactionDoesNotWait(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	a.measure(3, func(id int) string {
		tx, err := a.db.Begin()
		a.ok(err)
		var leader func()
		end := a.catch(func() { leader = crowd(1, func(int) { a.read(t.Context(), item(id), 10*id) }) })
		defer leader()
		defer end(true)
		// A waiter would be patient for longer than this.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var v int
		err = errors.Join(tx.QueryRowContext(ctx, item(id)).Scan(&v), tx.Rollback())
		return unless(err == nil && v == 10*id, "got %d, %v", v, err)
	})
}

func TestOnlyCostlyQueriesTakeALock(t *testing.T) {
	s := onPostgreSQL(t)
	entries := &spy{Store: store.Redis(testenv.Redis(t).Client(t))}
	a := s.open(cachedsql.Options{Store: entries})
	id := 0
	locks := func() (n int64) {
		a.until("a query misses", func() bool {
			id, n = id+1, -entries.adds.Load()
			return a.read(cachedsql.WithScope(t.Context(), strconv.Itoa(id)), item(1), 10) == cachedsql.Miss
		})
		return n + entries.adds.Load()
	}
	a.until("ten cheap misses in a row take no lock", func() bool {
		for range 10 {
			if locks() > 0 {
				return false
			}
		}
		return entries.gets.Load() > 10
	})
	a.gate.slow()
	a.until("a costly miss takes one", func() bool { return locks() == 1 })
}
