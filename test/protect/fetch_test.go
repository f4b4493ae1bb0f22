package protect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

type builder = func(context.Context) (int, error)

func (a *app) query(text string) builder {
	return func(ctx context.Context) (int, error) { return a.value(ctx, text) }
}

func through(q interface {
	QueryRowContext(context.Context, string, ...any) *sql.Row
}, text string) builder {
	return func(ctx context.Context) (v int, err error) { return v, q.QueryRowContext(ctx, text).Scan(&v) }
}

func (a *app) nested(key string, build builder) builder {
	return func(ctx context.Context) (int, error) { return cachedsql.Fetch(ctx, a.Cache, key, 0, build) }
}

// fetch checks a fragment's value, and reports whether it was built.
func (a *app) fetch(ctx context.Context, key string, build builder, want int) (built bool) {
	a.Helper()
	got, err := cachedsql.Fetch(ctx, a.Cache, key, 0, func(ctx context.Context) (int, error) {
		built = true
		return build(ctx)
	})
	if err != nil || got != want {
		a.Errorf("%s is %d, %v (built: %t), want %d", key, got, err, built, want)
	}
	return built
}

func (a *app) store(ctx context.Context, key string, build builder, want int) {
	a.Helper()
	a.until(key+" is a hit", func() bool { return !a.fetch(ctx, key, build, want) })
}

func TestFragmentFollowsItsRowHoweverThatWasRead(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, server *testenv.Server) {
		s := newSite(t, server)
		a, writer := s.open(cachedsql.Options{}), s.open(cachedsql.Options{})
		ctx := t.Context()
		a.cache(ctx, item(2), 20)
		a.store(ctx, "inner hit", a.query(item(4)), 40)
		for i, build := range []builder{
			a.query(item(1)),
			a.query(item(2)),
			a.nested("inner miss", a.nested("innermost", a.query(item(3)))),
			a.nested("inner hit", a.query(item(4))),
			a.query("/* @cache-max-rows 1 */ SELECT v FROM item WHERE id IN (5, 200) ORDER BY id"),
		} {
			id, key := i+1, fmt.Sprint("outer ", i)
			a.measure(3, func(n int) string {
				a.store(ctx, key, build, 10*id)
				writer.update(100, n)
				return unless(!a.fetch(ctx, key, build, 10*id) || s.gate == nil, "a write to another row dropped %s", key)
			})
			writer.update(id, 1)
			a.fetch(ctx, key, build, 1)
		}
	})
}

func TestFragmentIsSharedAndDroppedByAnotherProcess(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	other, writer := a.open(cachedsql.Options{}), a.start()
	a.measure(3, func(id int) string {
		key := fmt.Sprint(id)
		a.store(t.Context(), key, a.query(item(id)), 10*id)
		built := other.fetch(t.Context(), key, other.query(item(id)), 10*id)
		if r := writer.Exec(fmt.Sprint("UPDATE item SET v = 1 WHERE id = ", id)); r.Err != "" {
			t.Fatal(r.Err)
		}
		other.fetch(t.Context(), key, other.query(item(id)), 1)
		a.fetch(t.Context(), key, a.query(item(id)), 1)
		return unless(!built, "it was built twice")
	})
}

func TestFragmentOfAnUnhintedQueryFollowsItsRow(t *testing.T) {
	a := onSQLite(t).open(cachedsql.Options{Mode: cachedsql.ModeHinted})
	a.store(t.Context(), "k", a.query(item(1)), 10)
	a.update(2, 1)
	if a.fetch(t.Context(), "k", a.query(item(1)), 10) {
		t.Error("a write to another row dropped it")
	}
	a.update(1, 11)
	a.fetch(t.Context(), "k", a.query(item(1)), 11)
}

func TestFragmentIsNotStoredIfItsSourcesCannotBeFollowed(t *testing.T) {
	a := onSQLite(t).open(cachedsql.Options{Mode: cachedsql.ModeHinted})
	elsewhere := onSQLite(t).open(cachedsql.Options{})
	under := func(change func(context.Context) context.Context) builder {
		return func(ctx context.Context) (int, error) { return a.value(change(ctx), item(1)) }
	}
	despite := func(do builder) builder {
		return func(ctx context.Context) (v int, err error) {
			defer func() { _, v, err = recover(), 10, nil }()
			return do(ctx)
		}
	}
	for name, build := range map[string]builder{
		"volatile":       a.query("SELECT v FROM item WHERE id = 1 AND random() IS NOT NULL"),
		"nested":         a.nested("inner", a.query("SELECT v FROM item WHERE id = 1 AND random() IS NOT NULL")),
		"write":          a.query("UPDATE item SET v = 10 WHERE id = 200 RETURNING v"),
		"pragma":         despite(a.query("PRAGMA user_version")),
		"another handle": elsewhere.query(item(1)),
		"cache off":      under(cachedsql.WithoutCache),
		"another scope":  under(func(ctx context.Context) context.Context { return cachedsql.WithScope(ctx, "alice") }),
		"failed query":   despite(a.query("SELECT v FROM missing")),
		"failed part":    despite(a.nested("fails", func(context.Context) (int, error) { return 0, errors.ErrUnsupported })),
		"panicking part": despite(a.nested("panics", func(context.Context) (int, error) { panic("part") })),
		"absent value":   despite(func(ctx context.Context) (int, error) { a.Exists(ctx, "absent"); return 0, nil }),
		"clock argument": func(ctx context.Context) (v int, err error) {
			return v, a.db.QueryRowContext(ctx, "SELECT v FROM item WHERE id = 1 AND date(?) IS NOT NULL", "now").Scan(&v)
		},
	} {
		a.fetch(t.Context(), name, build, 10)
		if a.Exists(t.Context(), name) {
			t.Errorf("%s: stored", name)
		}
	}
	a.fetch(t.Context(), "plain", a.query(item(1)), 10)
	if !a.Exists(t.Context(), "plain") {
		t.Error("nothing is stored at all")
	}
}

func TestNothingBuiltFromUncommittedOrSnapshotRowsIsStored(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, server *testenv.Server) {
		a, ctx := newSite(t, server).open(cachedsql.Options{}), t.Context()
		tx, err := a.db.Begin()
		a.ok(err)
		_, err = tx.Exec("UPDATE item SET v = 11 WHERE id = 1")
		a.ok(err)
		a.fetch(ctx, "outer", a.nested("inner", through(tx, item(1))), 11)
		a.store(ctx, "outer", a.nested("inner", a.query(item(1))), 10)
		a.fetch(cachedsql.WithoutCache(ctx), "outer", through(tx, item(1)), 11)
		a.ok(tx.Commit())
		a.fetch(ctx, "outer", a.nested("inner", a.query(item(1))), 11)

		tx, err = a.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		a.ok(err)
		_, err = through(tx, item(2))(ctx)
		a.ok(err)
		a.update(2, 21)
		a.fetch(ctx, "snapshot", through(tx, item(2)), 20)
		a.ok(tx.Rollback())
		a.store(ctx, "snapshot", a.query(item(2)), 21)
	})
}

func TestWriteDuringABuildInvalidatesTheValue(t *testing.T) {
	a := onSQLite(t).open(cachedsql.Options{})
	for name, change := range map[string]func(){
		"write":  func() { a.update(1, 10) },
		"delete": func() { a.ok(a.Delete(t.Context(), "delete")) },
		"clear":  func() { a.ok(a.Clear(t.Context())) },
	} {
		a.fetch(t.Context(), name, func(ctx context.Context) (int, error) { defer change(); return a.value(ctx, item(1)) }, 10)
		if a.Exists(t.Context(), name) {
			t.Errorf("the value outlived a %s", name)
		}
	}
}

func TestFragmentBuiltJustAfterAWriteIsStored(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	a.measure(1, func(id int) (shortfall string) {
		for v := range 5 {
			a.update(id, v)
			a.fetch(t.Context(), fmt.Sprint(id, v), a.query(item(id)), v)
			shortfall += unless(a.Exists(t.Context(), fmt.Sprint(id, v)), "invalid from the start. ")
		}
		return shortfall
	})
}

func TestFragmentsKeepToTheirScopeUserAndSession(t *testing.T) {
	a, ctx := onPostgreSQL(t).open(cachedsql.Options{}), t.Context()
	a.store(cachedsql.WithScope(ctx, "alice"), "k", a.query(item(1)), 10)
	a.store(cachedsql.WithScope(ctx, "bob"), "k", a.query(item(2)), 20)
	a.store(ctx, "k", a.query(item(3)), 30)

	account := *a.site
	account.direct = a.direct.NewUser(t)
	guest := account.open(cachedsql.Options{})
	guest.store(ctx, "k", guest.query(item(4)), 40)

	_, err := a.db.Exec("CREATE SCHEMA tenant; CREATE TABLE tenant.item AS SELECT 1 AS id, 7 AS v")
	a.ok(err)
	conn, err := a.db.Conn(ctx)
	a.ok(err)
	defer conn.Close()
	_, err = conn.ExecContext(ctx, "SET search_path = tenant")
	a.ok(err)
	a.store(cachedsql.WithScope(ctx, "tenant"), "page", through(conn, item(1)), 7)
	a.fetch(ctx, "page", through(conn, item(1)), 7)
	a.fetch(ctx, "page", a.query(item(1)), 10)
}

func TestOneOfManyCallersBuildsEvenAmongCheapFragments(t *testing.T) {
	a := onPostgreSQL(t).open(cachedsql.Options{})
	apps := []*app{a, a.open(cachedsql.Options{}), a.open(cachedsql.Options{})}
	a.measure(1, func(id int) string {
		for i := range 60 {
			apps[i%3].fetch(t.Context(), fmt.Sprint("cheap", id, i), func(context.Context) (int, error) { return i, nil }, i)
		}
		var builds atomic.Int64
		crowd(60, func(i int) {
			apps[i%3].fetch(t.Context(), fmt.Sprint(id), func(ctx context.Context) (int, error) {
				builds.Add(1)
				time.Sleep(slowQuery)
				return apps[i%3].value(ctx, item(id))
			}, 10*id)
		})()
		return unless(builds.Load() == 1, "%d builds", builds.Load())
	})
}

func TestPanicInABuildReachesOnlyItsCaller(t *testing.T) {
	a := onSQLite(t).open(cachedsql.Options{})
	var others func()
	func() {
		defer func() {
			if recover() != "broken" {
				t.Error("the caller did not get the panic")
			}
		}()
		_, _ = cachedsql.Fetch(t.Context(), a.Cache, "k", 0, func(context.Context) (int, error) {
			others = crowd(5, func(int) { a.fetch(t.Context(), "k", a.query(item(1)), 10) })
			time.Sleep(20 * time.Millisecond) // Whether the callers are waiting yet changes nothing that is checked.
			panic("broken")
		})
	}()
	others()

	ctx := cachedsql.WithStale(t.Context(), time.Minute)
	a.update(1, 11)
	a.until("a reload has panicked more often than there are workers", func() bool {
		v, err := cachedsql.Fetch(ctx, a.Cache, "k", 0, func(context.Context) (int, error) { panic("broken") })
		if v != 10 {
			t.Errorf("got %d, %v", v, err)
		}
		return a.Stats().Faults > 2
	})
	a.until("a later reload is visible", func() bool { v, _ := a.nested("k", a.query(item(1)))(ctx); return v == 11 })
}

func TestCallersOfAFragmentThatIsNeverStoredDoNotQueue(t *testing.T) {
	a := onSQLite(t).open(cachedsql.Options{})
	volatile := a.query("SELECT v FROM item WHERE id = 1 AND random() IS NOT NULL")
	a.fetch(t.Context(), "k", volatile, 10)
	a.fetch(t.Context(), "k", func(ctx context.Context) (int, error) {
		// A waiter would be patient for longer than this.
		second, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		a.fetch(second, "k", volatile, 10)
		return volatile(ctx)
	}, 10)
}

func TestSetDeleteAndClearReachEveryProcess(t *testing.T) {
	s, server := onPostgreSQL(t), testenv.StartRedis(t)
	s.redisURL = server.URL
	a, b, ctx := s.open(cachedsql.Options{}), s.open(cachedsql.Options{}), t.Context()
	scoped := cachedsql.WithScope(ctx, "alice")
	set := func(ctx context.Context, from, to *app, key string, v int) {
		s.until("the value arrives", func() bool {
			s.ok(cachedsql.Set(ctx, from.Cache, key, v, time.Minute))
			got, ok := cachedsql.Get[int](ctx, to.Cache, key)
			if ok && got != v {
				t.Errorf("got %d after setting %d", got, v)
			}
			return ok
		})
	}
	for v := range 10 {
		set(ctx, []*app{a, b}[v%2], []*app{b, a}[v%2], "k", v)
	}
	double := func(ctx context.Context) (int, error) {
		v, _ := cachedsql.Get[int](ctx, b.Cache, "k")
		return 2 * v, nil
	}
	s.until("a value is built from it", func() bool {
		set(ctx, a, b, "k", 9)
		_, err := b.nested("double", double)(ctx)
		return err == nil && b.Exists(ctx, "double")
	})
	set(ctx, a, b, "other", 1)
	set(scoped, a, b, "k", 2)

	s.ok(a.Delete(ctx, "k"))
	if b.Exists(ctx, "k") || b.Exists(ctx, "double") {
		t.Error("a value outlived Delete")
	}
	s.until("the others are still there", func() bool { return b.Exists(ctx, "other") && b.Exists(scoped, "k") })

	b.cache(ctx, item(1), 10)
	s.ok(a.Clear(ctx))
	if b.Exists(ctx, "other") || b.Exists(scoped, "k") {
		t.Error("a value outlived Clear")
	}
	if b.read(ctx, item(1), 10) == cachedsql.Miss {
		t.Error("Clear dropped a query's result")
	}
	commands := server.Client(s).Info(ctx, "commandstats").Val()
	for command, want := range map[string]bool{"set:": true, "keys": false, "scan": false, "flush": false} {
		if strings.Contains(commands, "cmdstat_"+command) != want {
			t.Errorf("%s in:\n%s", command, commands)
		}
	}
}

func TestValuesAreCopiesOfExactlyOneType(t *testing.T) {
	a, ctx := onSQLite(t).open(cachedsql.Options{MaxResultBytes: 4096}), t.Context()
	{
		type page struct{ Lines []string }
		build := func(context.Context) (page, error) { return page{[]string{"a"}}, nil }
		for range 3 {
			p, err := cachedsql.Fetch(ctx, a.Cache, "k", math.MaxInt64, build)
			if err != nil || p.Lines[0] != "a" || !a.Exists(ctx, "k") {
				t.Fatalf("got %v, %v", p, err)
			}
			p.Lines[0] = "changed"
		}
	}
	type page struct {
		Lines []string
		Next  *page
	}
	if p, ok := cachedsql.Get[page](ctx, a.Cache, "k"); ok {
		t.Errorf("an older form of the type gave %v", p)
	}
	a.store(ctx, "k", a.query(item(1)), 10)

	cyclic := &page{}
	cyclic.Next = cyclic
	if p, err := cachedsql.Fetch(ctx, a.Cache, "cyclic", 0, func(context.Context) (*page, error) { return cyclic, nil }); p != cyclic || err != nil {
		t.Errorf("a value that is too large gave %p, %v", p, err)
	}
	if cachedsql.Set(ctx, a.Cache, "k", strings.Repeat("x", 5000), 0) == nil || cachedsql.Set(ctx, a.Cache, "k", func() {}, 0) == nil || a.Exists(ctx, "k") {
		t.Error("Set hid that it could not store a value, or left the old one")
	}
}
