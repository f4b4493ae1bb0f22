package main

import (
	"database/sql"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func shop(t *testing.T, s *testenv.Server) *testenv.Database {
	t.Helper()
	d := s.NewDatabase(t)
	d.Exec(t, "CREATE TABLE item (id INT PRIMARY KEY, price INT)", "INSERT INTO item VALUES (10, 100)",
		"CREATE TABLE visit (n INT)", "INSERT INTO visit VALUES (1)")
	return d
}

const (
	price  = "SELECT price FROM item WHERE id = 10"
	visits = "SELECT n FROM visit"
)

// An app is the application that the commands are pointed at. Only they tell it of outside writes.
type app struct {
	t     *testing.T
	db    *sql.DB
	cache *cachedsql.Cache
}

func startApp(t *testing.T, d *testenv.Database, params ...string) app {
	t.Helper()
	db, cache := cachetest.Open(t, d.Cached, d.With(params...), cachedsql.Options{NoPolling: true, Logger: slog.New(slog.DiscardHandler)})
	a := app{t, db, cache}
	a.hits(price, 100)
	a.hits(visits, 1)
	return a
}

// hits reads until the cache answers, and returns the number of misses on the way.
func (a app) hits(query string, want int) (misses uint64) {
	a.t.Helper()
	before := a.cache.Stats()
	testenv.Within(20*time.Second)(a.t, query+" is a hit", func() bool {
		var got int
		if err := a.db.QueryRow(query).Scan(&got); err != nil || got != want {
			a.t.Fatalf("%s gave %d, %v; want %d", query, got, err, want)
		}
		return a.cache.Stats().Hits > before.Hits
	})
	return a.cache.Stats().Misses - before.Misses
}

func on(d *testenv.Database, command string, params []string, more ...string) []string {
	return append([]string{command, "--driver", d.Cached, "--dsn", d.With(params...)}, more...)
}

func eachServer(t *testing.T, f func(*testing.T, *testenv.Server)) {
	t.Parallel()
	testenv.Both(t, func(t *testing.T, s *testenv.Server) { t.Parallel(); f(t, s) })
}

func TestInspectingDoesNotDisturbTheApplication(t *testing.T) {
	eachServer(t, func(t *testing.T, s *testenv.Server) {
		for _, params := range [][]string{nil, testenv.OnRedis(t)} {
			d := shop(t, s)
			if idle := decode[cachedsql.Status](t, cli(t, on(d, "status", params, "--json")...)); idle.Processes != 0 || idle.Owned {
				t.Errorf("with no application the status is %+v", idle)
			}
			a := startApp(t, d, params...)
			before, _ := a.cache.Status(t.Context())

			cli(t, on(d, "explain", params, d.Rebind("UPDATE item SET price = 0 WHERE id = ?"), "10")...).want(t, 0, "the row with id = 10 changes")
			cli(t, on(d, "explain", params, price)...).want(t, 0, "Cached, for at most 1m0s")
			cli(t, on(d, "doctor", params)...).want(t, 0, "ok    grants", "no primary key")
			cli(t, on(d, "status", params)...).want(t, 0, "Processes    1", "Fence        down")

			after, err := a.cache.Status(t.Context())
			if err != nil || after.Epoch != before.Epoch || after.Position != before.Position || after.Fence || after.Owned != (params == nil) {
				t.Errorf("the status went from %+v to %+v, %v", before, after, err)
			}
			a.hits(price, 100)
		}
	})
}

func TestInvalidateReachesTheApplication(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	shared, cut := testenv.OnRedisAt(redis.URL), testenv.NewProxy(t, redis.Addr)
	cut.Cut()
	for name, c := range map[string]struct{ app, command []string }{
		"the same Redis":               {shared, shared},
		"no Redis":                     {nil, nil},
		"Redis out of reach":           {shared, testenv.OnRedisAt("redis://" + cut.Addr)},
		"another prefix":               {shared, testenv.OnRedisAt(redis.URL)},
		"cache_redis left out":         {shared, nil},
		"an application without Redis": {nil, shared},
	} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, func(t *testing.T, s *testenv.Server) {
				d := shop(t, s)
				a := startApp(t, d, c.app...)
				d.Exec(t, "UPDATE item SET price = 150")
				cli(t, on(d, "invalidate", c.command, "item")...).want(t, 0, "Invalidated item.")
				var got int
				if err := a.db.QueryRow(price).Scan(&got); err != nil || got != 150 {
					t.Errorf("the application read %d, %v", got, err)
				}
			})
		})
	}
}

func TestInvalidateThroughRedisSparesOtherTablesUnlessToldAll(t *testing.T) {
	t.Parallel()
	d, params := shop(t, testenv.PostgreSQL(t)), testenv.OnRedis(t)
	a := startApp(t, d, params...)
	cli(t, on(d, "invalidate", params, "nothing")...).want(t, exitFailure, `no table "nothing"`)
	// A stall of the machine can invalidate everything too.
	for try := 0; ; try++ {
		cli(t, on(d, "invalidate", params, "item", "--json")...).want(t, 0, `"item"`)
		if a.hits(visits, 1) == 0 {
			break
		} else if try == 5 {
			t.Fatal("invalidating item drops the results of visit")
		}
	}
	d.Exec(t, "UPDATE visit SET n = 2")
	cli(t, on(d, "invalidate", params, "--all")...).want(t, 0, "everything")
	a.hits(visits, 2)
}

func TestSQLiteIsExplainedButCannotBeInvalidated(t *testing.T) {
	d := shop(t, testenv.SQLite(t))
	if x := decode[cachedsql.Explanation](t, cli(t, on(d, "explain", nil, "--json", "SELECT random() FROM item")...)); x.Cached || x.Reason != "volatile function" {
		t.Errorf("got %+v", x)
	}
	cli(t, on(d, "status", nil)...).want(t, 0, "by itself")
	cli(t, on(d, "doctor", nil)...).want(t, 0, "2 of 2 tables")
	cli(t, on(d, "invalidate", nil, "item")...).want(t, exitFailure, "notices every commit by itself")
}

func TestRedisDownFailsStatusButNotExplain(t *testing.T) {
	t.Parallel()
	cut := testenv.NewProxy(t, testenv.Redis(t).Addr)
	cut.Cut()
	d, params := shop(t, testenv.PostgreSQL(t)), testenv.OnRedisAt("redis://"+cut.Addr)
	cli(t, on(d, "status", params)...).want(t, exitFailure, "out of reach", "check the server and cache_redis", "Fence        down")
	cli(t, on(d, "doctor", params)...).want(t, exitFailure, "fail  health", "ok    grants")
	cli(t, on(d, "explain", params, price)...).want(t, 0, "Cached")
}

func TestDoctorSaysWhatToChange(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t, "--maxmemory", "64mb", "--maxmemory-policy", "noeviction",
		"--user", "app", "on", ">word", "~*", "+@all", "-set")
	far := testenv.NewProxy(t, redis.Addr)
	far.Delay(2 * time.Millisecond)
	d := shop(t, testenv.MariaDB(t))
	d.Exec(t, "CREATE VIEW cheap AS SELECT id FROM item WHERE price < 10")

	o := cli(t, on(d.NewUser(t), "doctor", testenv.OnRedisAt("redis://app:word@"+far.Addr), "--json")...)
	o.want(t, exitFailure, "grant SHOW VIEW", "+get +set", "volatile-lru", "next to the application")
	if findings := decode[[]finding](t, o); slices.ContainsFunc(findings[1:], func(f finding) bool { return f.Verdict == passed }) {
		t.Errorf("got %+v", findings)
	}
}

func TestDoctorAsksForTheTriggerPrivilegeOnMySQL(t *testing.T) {
	t.Parallel()
	d := shop(t, testenv.MySQL(t)).NewUser(t)
	cli(t, on(d, "doctor", nil)...).want(t, 0, "A write invalidates every table: `item`, `visit`", "GRANT TRIGGER ON")
	cli(t, on(d, "doctor", []string{"cache_no_hidden_triggers=true"})...).want(t, 0, "ok    grants")
}
