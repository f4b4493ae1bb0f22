package deps_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestOnlyNewNamesAreLoaded(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item shop unrelated")
	for _, text := range []string{"SELECT 1", "SELECT 1 + 1", "BEGIN", "SAVEPOINT sp1", "SET search_path = x", "DROP TABLE item"} {
		db.plan(text)
		check(t, "calls after "+text, db.calls, 0)
	}
	db.reads("SELECT i.a, count(*) FROM item i JOIN shop s ON s.id = i.b WHERE i.id = 1", "item shop")
	check(t, "calls for a new statement", db.calls, 2)
	db.reads("SELECT i.a FROM item i WHERE i.id = 2", "item")
	check(t, "calls for known names", db.calls, 2)
	check(t, "unrelated table loaded", slices.Contains(db.asked, nameOf("unrelated")), false)
}

func TestMissingNamesAreLookedUpAgainOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(t, postgres)
		check(t, "Provisional", db.bypasses("SELECT a FROM late", "unknown table").Provisional, true)
		db.reaches("SELECT later()", invalidate.Schema)
		db.tables("late")
		db.function("later", "SELECT a FROM late")

		calls := db.calls
		time.Sleep(time.Second - time.Millisecond)
		db.reaches("DELETE FROM late", invalidate.AllRows)
		db.reaches("SELECT later()", invalidate.Schema)
		check(t, "calls", db.calls, calls)

		time.Sleep(time.Millisecond)
		db.asked = nil
		check(t, "Provisional", db.reads("SELECT a FROM late", "late").Provisional, false)
		check(t, "column looked up again", slices.Contains(db.asked, nameOf("a")), false)
		db.reads("SELECT later()", "late")
	})
}

func TestSlowSourceDoesNotKeepAPlanGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(t, postgres)
		db.before = func(context.Context) error { time.Sleep(2 * time.Second); return nil }
		db.reaches("SELECT absent() FROM gone", invalidate.Schema)
		check(t, "calls", db.calls, 2)
	})
}

func TestFailureIsReportedAndNotRemembered(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item")
	broken := errors.New("broken")
	db.before = func(context.Context) error { return broken }
	if _, err := db.Plan(t.Context(), sql.Analyze("SELECT * FROM item", postgres), &db.env); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	db.before = nil
	db.reads("SELECT * FROM item", "item")
}

func TestALoadHoldsUpOnlyThoseWhoNeedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(t, postgres)
		db.tables("known slow next")
		db.plan("SELECT * FROM known")
		gate := make(chan struct{})
		db.before = func(context.Context) error { <-gate; return nil }
		go db.reads("SELECT * FROM slow", "slow")
		synctest.Wait()

		db.reads("SELECT * FROM known", "known")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := db.Plan(ctx, sql.Analyze("SELECT * FROM next", postgres), &db.env); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		close(gate)
		synctest.Wait()
	})
}

func TestConcurrentPlansLoadEachNameOnce(t *testing.T) {
	db := newDatabase(t, mysql)
	db.before = func(context.Context) error { runtime.Gosched(); return nil }
	const tables = 20
	for i := range tables {
		db.table(fmt.Sprint("t", i))
	}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for i := range tables {
				db.reads(fmt.Sprint("SELECT * FROM t", i), fmt.Sprint("t", i)).ReadTags(nil, nil)
			}
		})
	}
	group.Wait()
	check(t, "names asked", len(db.asked), tables)
}

func TestAbsentNamesAreForgottenBeforeTables(t *testing.T) {
	db := newDatabase(t, mysql)
	db.tables("item")
	query := func(round int) string {
		var text strings.Builder
		for i := range 4000 {
			fmt.Fprintf(&text, "c%d_%d, ", round, i)
		}
		return "SELECT " + text.String() + "1 FROM item"
	}
	for round := range 10 {
		db.reads(query(round), "item")
	}
	db.asked = nil
	db.reads(query(0), "item")
	check(t, "names asked again", len(db.asked), 4000)
}

func BenchmarkPlan(b *testing.B) {
	for name, text := range map[string]string{
		"read":      `SELECT id, a, b FROM item WHERE id = 7`,
		"qualified": `SELECT "i"."id", "i"."a", "i"."b" FROM "item" AS "i" WHERE ("i"."id" = 7)`,
		"write":     `UPDATE "item" AS "i" SET "a" = 1, "b" = 2 WHERE ("i"."id" = 7)`,
	} {
		b.Run(name, func(b *testing.B) {
			db := newDatabase(b, postgres)
			db.tables("item")
			st := sql.Analyze(text, postgres)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := db.Plan(b.Context(), st, &db.env); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
