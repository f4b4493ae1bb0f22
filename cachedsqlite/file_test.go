package cachedsqlite

import (
	"context"
	"database/sql/driver"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

const (
	increment = "UPDATE t SET n = n + 1"
	noSync    = "?_pragma=synchronous(off)"
)

var tableT = []catalog.Name{{Schema: "main", Name: "t"}}

// watched is a database with one counter, a connection with no busy timeout, and a file that has been checked.
type watched struct {
	client
	file       dialect.File
	path, mode string
}

func newWatched(t testing.TB, mode string) watched {
	path := newPath(t)
	c := connect(t, path+noSync, "PRAGMA journal_mode="+mode, "CREATE TABLE t (n); INSERT INTO t VALUES (0)")
	w := watched{c, c.watch(), path, mode}
	w.expect("quiet")
	return w
}

// rounds shrinks a stress test under -short.
func rounds(n int) int {
	if testing.Short() {
		return n / 20
	}
	return n
}

func eachMode(t *testing.T, test func(t *testing.T, w watched)) {
	for _, mode := range []string{"wal", "delete", "persist"} {
		t.Run(mode, func(t *testing.T) { test(t, newWatched(t, mode)) })
	}
}

func (w watched) expect(verdicts ...string) {
	w.t.Helper()
	for _, want := range verdicts {
		got := "quiet"
		if !w.file.Check(context.Background(), func(c dialect.Change) { got = []string{"rows", "schema"}[c] }) {
			got = "unsure"
		}
		if got != want {
			w.t.Fatalf("Check says %s, want %s", got, want)
		}
	}
}

func TestAnotherProcessCommitIsReportedOnce(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		outside := outsider(t, w.path+noSync)
		for range 20 {
			outside(increment)
			w.expect("rows", "quiet", "quiet")
		}
		outside("BEGIN; " + increment)
		w.expect("quiet")
		outside("COMMIT")
		w.expect("rows", "quiet")
		outside("PRAGMA wal_checkpoint(TRUNCATE); " + increment)
		w.expect("rows", "quiet")
		outside("CREATE TABLE u (n)")
		w.expect("schema", "quiet")
	})
}

func TestBracketedCommitIsNotReported(t *testing.T) {
	eachMode(t, func(_ *testing.T, w watched) {
		w.bracketed(w.file, false, increment)
		w.expect("quiet")
		w.exec("BEGIN", increment)
		w.bracketed(w.file, false, "COMMIT")
		w.expect("quiet")
		w.exec(increment)
		w.expect("rows", "quiet")
	})
}

func TestOutsideCommitCannotHideInABracket(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		outside := outsider(t, w.path+noSync)
		for at := range 3 {
			step := func(n int) {
				if n == at {
					outside(increment)
				}
			}
			step(0)
			done := w.file.Bracket(t.Context(), w.link, false)
			step(1)
			w.exec(increment)
			step(2)
			done()
			w.expect("rows", "quiet")
		}
	})
}

// A bracket that claimed a commit too many would take an outside one for its own.
func TestBracketClaimsNoCommitThatItDidNotMake(t *testing.T) {
	const spill = "INSERT INTO big SELECT zeroblob(4000) FROM json_each('[1,2,3,4,5,6,7,8,9]') a, json_each('[1,2,3,4,5,6,7,8,9]') b"
	eachMode(t, func(t *testing.T, w watched) {
		outside := outsider(t, w.path+noSync)
		w.exec("CREATE TABLE big (b CHECK (b <> 1)); CREATE TEMP TABLE scratch (n); PRAGMA cache_size=1",
			"ATTACH '"+newPath(t)+"' AS other; PRAGMA other.synchronous=off; CREATE TABLE other.o (n)")
		w.expect("schema")
		for _, script := range []string{
			"SELECT 1",
			increment + " WHERE 0",
			"UPDATE t SET n = n",
			"BEGIN IMMEDIATE; COMMIT",
			"BEGIN; " + increment + "; ROLLBACK",
			"SAVEPOINT s; " + increment + "; ROLLBACK TO s; RELEASE s",
			"SAVEPOINT s; " + spill + "; ROLLBACK TO s; RELEASE s",
			"BEGIN; " + spill + "; ROLLBACK; " + increment + " WHERE 0",
			"BEGIN IMMEDIATE; INSERT INTO scratch VALUES (1); INSERT INTO o VALUES (1); COMMIT",
			"INSERT INTO big VALUES (2), (1)",
			"PRAGMA wal_checkpoint(TRUNCATE); BEGIN IMMEDIATE; COMMIT",
			increment,
			increment + "; " + increment,
			spill,
		} {
			for brackets := range 2 {
				done := []func(){w.file.Bracket(t.Context(), w.link, false)}
				if brackets > 0 {
					done = append(done, w.file.Bracket(t.Context(), w.link, false))
				}
				outside(increment)
				if err := w.try(script); err != nil {
					t.Log(script, err)
				}
				for _, d := range done {
					d()
				}
				reported := false
				if w.file.Check(t.Context(), func(dialect.Change) { reported = true }); !reported {
					t.Errorf("%s hid an outside commit", script)
				}
			}
		}
	})
}

func TestOverlappingBracketsAreNotReported(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		var writers sync.WaitGroup
		for range 3 {
			c := connect(t, w.path+noSync+"&_busy_timeout=10000")
			writers.Go(func() {
				for range rounds(100) {
					done := w.file.Bracket(t.Context(), c.link, false)
					if err := c.try(increment); err != nil {
						t.Error(err)
					}
					done()
				}
			})
		}
		writers.Wait()
		w.expect("quiet")
	})
}

func TestEachCommitUnderOpenRowsIsCounted(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		rows := testenv.Must(w.Dialled.(driver.QueryerContext).QueryContext(t.Context(), "SELECT n FROM t", nil))
		for range 3 {
			w.bracketed(w.file, false, increment)
		}
		_ = rows.Close()
		w.expect("quiet")
		outsider(t, w.path)(increment)
		w.expect("rows")
	})
}

func TestOutsideSwitchToWALIsNotTakenForOurCommit(t *testing.T) {
	w := newWatched(t, "delete")
	outside := outsider(t, w.path)
	outside("PRAGMA journal_mode=wal")
	w.bracketed(w.file, false, increment)
	w.expect("rows")
	outside(increment)
	w.expect("rows", "quiet")
}

func TestOpenRowsDoNotHideAnOutsideCommit(t *testing.T) {
	w := newWatched(t, "wal")
	rows := testenv.Must(w.Dialled.(driver.QueryerContext).QueryContext(t.Context(), "SELECT n FROM t", nil))
	if got := w.TxStatus(t.Context()); got == dialect.TxIdle {
		t.Error("a connection that holds a snapshot counts as idle")
	}
	done := w.file.Bracket(t.Context(), w.link, false)
	outsider(t, w.path)(increment)
	done()
	_ = rows.Close()
	w.expect("rows")
}

func TestCheckIsUnsureInsideABracketThatHasCommitted(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		done := w.file.Bracket(t.Context(), w.link, false)
		w.exec(increment)
		w.expect("unsure")
		done()
		w.expect("quiet")
	})
}

func TestCheckDoesNotWaitForALock(t *testing.T) {
	w := newWatched(t, "delete")
	outside := outsider(t, w.path)
	outside(increment + "; BEGIN EXCLUSIVE")
	w.expect("unsure")
	outside("COMMIT")
	w.expect("rows", "quiet")
}

func TestBracketLeavesADeferredTransactionWithoutASnapshot(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		w.bracketed(w.file, false, "BEGIN")
		w.bracketed(w.file, false, "SAVEPOINT s")
		outsider(t, w.path)(increment)
		w.exec(increment)
		w.bracketed(w.file, false, "COMMIT")
		w.expect("rows", "quiet")
	})
}

func TestJournalModeCanChange(t *testing.T) {
	w := newWatched(t, "wal")
	w.bracketed(w.file, true, "PRAGMA journal_mode=delete")
	w.expect("schema", "quiet")
	outside := outsider(t, w.path)
	outside("PRAGMA journal_mode=wal")
	w.file.Check(t.Context(), func(dialect.Change) {})
	for range 3 {
		outside(increment)
		w.expect("rows", "quiet", "quiet")
	}
}

func TestExclusiveLockingModeIsNotBlocked(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		w.bracketed(w.file, true, "PRAGMA locking_mode=exclusive")
		if w.session().Unsafe == "" {
			t.Error("the session counts as safe")
		}
		w.exec("BEGIN")
		testenv.Must(w.file.Relations(t.Context(), tableT))
		w.exec(increment)
		w.bracketed(w.file, false, "COMMIT")
		w.expect("unsure")
	})
}

func TestWatchingNeverMakesAWriteBusy(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		ctx, stop := context.WithCancel(t.Context())
		var readers sync.WaitGroup
		defer readers.Wait()
		defer stop()
		for range 2 {
			readers.Go(func() {
				for ctx.Err() == nil {
					w.file.Check(ctx, func(dialect.Change) { t.Error("our own commit was reported") })
					_, _ = w.file.Relations(ctx, tableT)
				}
			})
		}
		for range rounds(200) {
			w.bracketed(w.file, false, increment)
		}
	})
}

// Each goroutine here does as the cache does with one entry, while this process and another both write.
func TestCachedValueIsNeverOlderThanAFinishedCommit(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		dsn := w.path + noSync + "&_busy_timeout=10000"
		outside, writer := outsider(t, dsn), connect(t, dsn)
		var finished, generation, writing, hits atomic.Int64
		var writers, readers sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		for range 2 {
			reader := connect(t, dsn)
			readers.Go(func() {
				cached, cachedAt := int64(0), int64(-1)
				for settled := false; !settled; {
					ending, floor := ctx.Err() != nil, finished.Load()
					known := w.file.Check(ctx, func(dialect.Change) { generation.Add(1) }) && writing.Load() == 0
					if now := generation.Load(); known && now == cachedAt {
						hits.Add(1)
						if settled = ending; cached < floor {
							t.Errorf("served %d after %d commits", cached, floor)
							return
						}
					} else if n, err := reader.value("SELECT n FROM t"); known && err == nil {
						cached, cachedAt = testenv.Must(strconv.ParseInt(n, 10, 64)), now
					}
				}
			})
		}
		writers.Go(func() {
			for range rounds(150) {
				outside(increment)
				finished.Add(1)
			}
		})
		writers.Go(func() {
			for range rounds(150) {
				writing.Add(1)
				done := w.file.Bracket(ctx, writer.link, false)
				if err := writer.try(increment); err != nil {
					t.Error(err)
				}
				done()
				generation.Add(1)
				writing.Add(-1)
				finished.Add(1)
			}
		})
		writers.Wait()
		stop()
		readers.Wait()
		if hits.Load() == 0 {
			t.Error("no hits")
		}
	})
}

func TestWatcherNeitherCreatesNorFollowsAnotherFile(t *testing.T) {
	path := newPath(t)
	old := connect(t, path, "CREATE TABLE t (n)")
	w := watched{client: old, file: old.watch()}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	w.expect("unsure")
	if _, err := os.Stat(path); err == nil {
		t.Fatal("the file was created")
	}
	if connect(t, path, "CREATE TABLE t (n)").session().Database == old.session().Database {
		t.Error("the new file counts as the old database")
	}
	w.expect("unsure")
}

func TestClosedFileIsUnsure(t *testing.T) {
	w := newWatched(t, "wal")
	if err := w.file.Close(); err != nil {
		t.Fatal(err)
	}
	w.bracketed(w.file, false, increment)
	w.expect("unsure")
}

func BenchmarkFile(b *testing.B) {
	for _, mode := range []string{"wal", "delete"} {
		w := newWatched(b, mode)
		b.Run("Check/"+mode, func(b *testing.B) {
			changed := func(dialect.Change) { b.Fatal("changed") }
			b.ReportAllocs()
			for b.Loop() {
				w.file.Check(context.Background(), changed)
			}
		})
		b.Run("PlainWrite/"+mode, func(b *testing.B) {
			for b.Loop() {
				w.exec(increment)
			}
		})
		b.Run("BracketedWrite/"+mode, func(b *testing.B) {
			for b.Loop() {
				w.bracketed(w.file, false, increment)
			}
		})
	}
}
