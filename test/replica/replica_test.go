// Package replica tests caching from real replicas that are paused, resumed and promoted.
package replica

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	price      = "SELECT price FROM item WHERE id = 1"
	otherPrice = "SELECT price FROM item WHERE id = 2"
)

// A fixture has a least-privilege account's handles on a primary and its replica.
type fixture struct {
	*testing.T
	pair             *testenv.Pair
	admin, user      *testenv.Database
	params           []string
	primary, replica *dbsql.DB
}

func newFixture(t *testing.T, pair *testenv.Pair, redis bool) *fixture {
	fx := &fixture{T: t, pair: pair, admin: pair.Primary.NewDatabase(t)}
	fx.user = fx.admin.NewUser(t)
	fx.admin.Exec(t, "CREATE TABLE item (id INT PRIMARY KEY, price INT)", "INSERT INTO item VALUES (1, 100), (2, 200)")
	pair.Resume(t)
	fx.params = []string{"cache_ttl=10m", "cache_no_hidden_triggers=true", "cache_prefix=" + fx.admin.Name}
	if redis {
		fx.params = append(fx.params, "cache_redis="+testenv.Redis(t).URL)
	}
	fx.primary, fx.replica = fx.open(fx.user), fx.open(pair.OnReplica(fx.user))
	return fx
}

func (fx *fixture) open(d *testenv.Database) *dbsql.DB { return d.OpenCached(fx, fx.params...) }

func (fx *fixture) check(err error) {
	fx.Helper()
	if err != nil {
		fx.Fatal(err)
	}
}

func (fx *fixture) exec(db *dbsql.DB, statement string) {
	fx.Helper()
	_, err := db.Exec(statement)
	fx.check(err)
}

func cacheOf(db *dbsql.DB) *cachedsql.Cache {
	cache, _ := cachedsql.From(db)
	return cache
}

func (fx *fixture) expect(db *dbsql.DB, query string, want int) (hit bool) {
	fx.Helper()
	var got int
	before := cacheOf(db).Stats().Hits
	fx.check(db.QueryRow(query).Scan(&got))
	hit = cacheOf(db).Stats().Hits > before
	if got != want {
		fx.Fatalf("%s: got %d (hit: %t), want %d", query, got, hit, want)
	}
	return hit
}

func (fx *fixture) eventually(what string, met func() bool) {
	fx.Helper()
	for deadline := time.Now().Add(30 * time.Second); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			fx.Fatalf("no sign of %s; the replica's bypasses are %v", what, cacheOf(fx.replica).Stats().BypassReasons)
		}
	}
}

// warm reads until there is a hit. Every answer must be right.
func (fx *fixture) warm(db *dbsql.DB, query string, want int) {
	fx.Helper()
	fx.eventually("a hit", func() bool { return fx.expect(db, query, want) })
}

// refused reads from the replica until the reason has been given a few times. No read may be a hit.
func (fx *fixture) refused(query string, want int, reason string) {
	fx.Helper()
	count := func() uint64 { return cacheOf(fx.replica).Stats().BypassReasons[reason] }
	enough := count() + 3
	fx.eventually(reason, func() bool {
		if fx.expect(fx.replica, query, want) {
			fx.Fatalf("%s was a hit", query)
		}
		return count() >= enough
	})
}

func TestReplicas(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *testenv.Pair{
		"mariadb": testenv.StartMariaDBPair, "mysql": testenv.StartMySQLPair, "postgres": testenv.StartPostgreSQLPair,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair := start(t)
			run := func(name string, redis bool, test func(*fixture)) {
				t.Run(name, func(t *testing.T) { test(newFixture(t, pair, redis)) })
			}
			run("recipe", true, recipe)
			run("paused and resumed", false, pausedAndResumed)
			run("paused and resumed with Redis", true, pausedAndResumed)
			run("paused under load", true, pausedUnderLoad)
			run("primary comes and goes", false, primaryComesAndGoes)
			run("late DDL", true, lateDDL)
			run("outside write before the first read", false, earlyOutsideWrite)
			run("fragments", true, fragments)
			run("diverged and promoted", false, divergedAndPromoted)
		})
	}
}

func pausedAndResumed(fx *fixture) {
	fx.warm(fx.primary, price, 100)
	fx.warm(fx.replica, price, 100)
	for want := 101; want <= 103; want++ {
		fx.pair.Pause(fx)
		fx.exec(fx.primary, fmt.Sprintf("UPDATE item SET price = %d WHERE id = 1", want))
		for range 5 {
			if fx.expect(fx.replica, price, want-1) {
				fx.Fatal("an old row was a hit")
			}
			fx.expect(fx.primary, price, want)
		}
		fx.pair.Resume(fx)
		fx.warm(fx.replica, price, want)
		fx.warm(fx.primary, price, want)
	}
}

// Whatever the readers have stored meanwhile, the replica's handle is right whenever the replica is.
func pausedUnderLoad(fx *fixture) {
	fx.warm(fx.primary, price, 100)
	fx.warm(fx.replica, price, 100)
	var stop atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop.Store(true)
	for range 3 {
		readers.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Millisecond) {
				if err := fx.replica.QueryRow(price).Scan(new(int)); err != nil {
					fx.Error(err)
				}
			}
		})
	}
	for want := 101; want <= 112; want++ {
		if want%2 == 0 {
			fx.pair.Pause(fx)
		}
		fx.exec(fx.primary, fmt.Sprintf("UPDATE item SET price = %d WHERE id = 1", want))
		fx.expect(fx.primary, price, want)
		fx.pair.Resume(fx)
		fx.warm(fx.replica, price, want)
	}
}

func primaryComesAndGoes(fx *fixture) {
	fx.refused(price, 100, "replica without a primary")
	fx.check(fx.primary.Ping())
	fx.warm(fx.replica, price, 100)
	fx.check(fx.primary.Close())

	fx.primary = fx.open(fx.user)
	fx.exec(fx.primary, "UPDATE item SET price = 101 WHERE id = 1")
	fx.pair.Resume(fx)
	fx.warm(fx.replica, price, 101)
}

// A plan made from the replica's old catalog would bind the view to the wrong table.
func lateDDL(fx *fixture) {
	const view = "SELECT price FROM offer WHERE id = 1"
	owner := fx.open(fx.admin)
	fx.replica = fx.open(fx.pair.OnReplica(fx.admin))
	fx.exec(owner, "CREATE TABLE sale (id INT PRIMARY KEY, price INT)")
	fx.exec(owner, "INSERT INTO sale VALUES (1, 50)")
	fx.exec(owner, "CREATE VIEW offer AS SELECT id, price FROM item")
	fx.pair.Resume(fx)
	fx.warm(fx.replica, view, 100)

	fx.pair.Pause(fx)
	fx.exec(owner, "CREATE OR REPLACE VIEW offer AS SELECT id, price FROM sale")
	fx.refused(view, 100, "replica behind")
	fx.pair.Resume(fx)
	fx.warm(fx.replica, view, 50)
	fx.exec(owner, "UPDATE sale SET price = 51 WHERE id = 1")
	fx.pair.Resume(fx)
	fx.warm(fx.replica, view, 51)
}

// Neither the log nor the statistics will ever report this write.
func earlyOutsideWrite(fx *fixture) {
	const query = "SELECT n FROM stock"
	fx.admin.Exec(fx, "CREATE TABLE stock (n INT)", "INSERT INTO stock VALUES (1)")
	fx.pair.Resume(fx)
	fx.check(fx.primary.Ping())
	fx.warm(fx.replica, price, 100)
	fx.pair.Pause(fx)
	fx.admin.Exec(fx, "UPDATE stock SET n = 2")
	fx.refused(query, 1, "replica behind")
	fx.pair.Resume(fx)
	fx.warm(fx.replica, query, 2)
}

func fragments(fx *fixture) {
	fetch := func(from *dbsql.DB, want int) {
		fx.Helper()
		got, err := cachedsql.Fetch(fx.Context(), cacheOf(from), "price", 0, func(ctx context.Context) (n int, err error) {
			err = fx.replica.QueryRowContext(ctx, price).Scan(&n)
			return n, err
		})
		if err != nil || got != want {
			fx.Fatalf("got %d, %v, want %d", got, err, want)
		}
	}
	fx.check(fx.primary.Ping())
	fx.warm(fx.replica, price, 100)
	fx.pair.Pause(fx)
	fx.exec(fx.primary, "UPDATE item SET price = 101 WHERE id = 1")
	fetch(fx.primary, 100)
	fetch(fx.replica, 100)
	fx.pair.Resume(fx)
	fetch(fx.primary, 101)
	fetch(fx.replica, 101)
}

// This one comes last, since it ends the replication.
func divergedAndPromoted(fx *fixture) {
	fx.check(fx.primary.Ping())
	fx.warm(fx.replica, otherPrice, 200)
	if fx.user.Family == sql.MySQL {
		fx.pair.OnReplica(fx.admin).Exec(fx, "UPDATE item SET price = 201 WHERE id = 2")
		fx.eventually("the errant transaction", func() bool {
			fx.check(fx.replica.QueryRow(otherPrice).Scan(new(int)))
			return cacheOf(fx.replica).Stats().BypassReasons["replica does not match"] > 0
		})
		fx.refused(otherPrice, 201, "replica does not match")
	}
	fx.pair.Promote(fx)
	fx.exec(fx.replica, "UPDATE item SET price = 202 WHERE id = 2")
	fx.warm(fx.replica, otherPrice, 202)
	fx.exec(fx.open(fx.pair.OnReplica(fx.user)), "UPDATE item SET price = 203 WHERE id = 2")
	fx.warm(fx.replica, otherPrice, 203)
	fx.expect(fx.primary, otherPrice, 200)
}
