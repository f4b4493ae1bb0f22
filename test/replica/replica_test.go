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

// A stage has a least-privilege account's handles on a primary and its replica.
type stage struct {
	*testing.T
	pair             *testenv.Pair
	admin, user      *testenv.Database
	params           []string
	primary, replica *dbsql.DB
}

func newStage(t *testing.T, pair *testenv.Pair, redis bool) *stage {
	st := &stage{T: t, pair: pair, admin: pair.Primary.NewDatabase(t)}
	st.user = st.admin.NewUser(t)
	st.admin.Exec(t, "CREATE TABLE item (id INT PRIMARY KEY, price INT)", "INSERT INTO item VALUES (1, 100), (2, 200)")
	pair.Resume(t)
	st.params = []string{"cache_ttl=10m", "cache_no_hidden_triggers=true", "cache_prefix=" + st.admin.Name}
	if redis {
		st.params = append(st.params, "cache_redis="+testenv.Redis(t).URL)
	}
	st.primary, st.replica = st.open(st.user), st.open(pair.OnReplica(st.user))
	return st
}

func (st *stage) open(d *testenv.Database) *dbsql.DB { return d.OpenCached(st, st.params...) }

func (st *stage) check(err error) {
	st.Helper()
	if err != nil {
		st.Fatal(err)
	}
}

func (st *stage) exec(db *dbsql.DB, statement string) {
	st.Helper()
	_, err := db.Exec(statement)
	st.check(err)
}

func cacheOf(db *dbsql.DB) *cachedsql.Cache {
	cache, _ := cachedsql.From(db)
	return cache
}

func (st *stage) expect(db *dbsql.DB, query string, want int) (hit bool) {
	st.Helper()
	var got int
	before := cacheOf(db).Stats().Hits
	st.check(db.QueryRow(query).Scan(&got))
	if hit = cacheOf(db).Stats().Hits > before; got != want {
		st.Fatalf("%s: got %d (hit: %t), want %d", query, got, hit, want)
	}
	return hit
}

func (st *stage) eventually(what string, met func() bool) {
	st.Helper()
	for deadline := time.Now().Add(30 * time.Second); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			st.Fatalf("no sign of %s; the replica's bypasses are %v", what, cacheOf(st.replica).Stats().BypassReasons)
		}
	}
}

// warm reads until there is a hit. Every answer must be right.
func (st *stage) warm(db *dbsql.DB, query string, want int) {
	st.Helper()
	st.eventually("a hit", func() bool { return st.expect(db, query, want) })
}

// refused reads from the replica until the reason has been given a few times. No read may be a hit.
func (st *stage) refused(query string, want int, reason string) {
	st.Helper()
	count := func() uint64 { return cacheOf(st.replica).Stats().BypassReasons[reason] }
	enough := count() + 3
	st.eventually(reason, func() bool {
		if st.expect(st.replica, query, want) {
			st.Fatalf("%s was a hit", query)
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
			run := func(name string, redis bool, test func(*stage)) {
				t.Run(name, func(t *testing.T) { test(newStage(t, pair, redis)) })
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

func pausedAndResumed(st *stage) {
	st.warm(st.primary, price, 100)
	st.warm(st.replica, price, 100)
	for want := 101; want <= 103; want++ {
		st.pair.Pause(st)
		st.exec(st.primary, fmt.Sprintf("UPDATE item SET price = %d WHERE id = 1", want))
		for range 5 {
			if st.expect(st.replica, price, want-1) {
				st.Fatal("an old row was a hit")
			}
			st.expect(st.primary, price, want)
		}
		st.pair.Resume(st)
		st.warm(st.replica, price, want)
		st.warm(st.primary, price, want)
	}
}

// Whatever the readers have stored meanwhile, the replica's handle is right whenever the replica is.
func pausedUnderLoad(st *stage) {
	st.warm(st.primary, price, 100)
	st.warm(st.replica, price, 100)
	var stop atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop.Store(true)
	for range 3 {
		readers.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Millisecond) {
				if err := st.replica.QueryRow(price).Scan(new(int)); err != nil {
					st.Error(err)
				}
			}
		})
	}
	for want := 101; want <= 112; want++ {
		if want%2 == 0 {
			st.pair.Pause(st)
		}
		st.exec(st.primary, fmt.Sprintf("UPDATE item SET price = %d WHERE id = 1", want))
		st.expect(st.primary, price, want)
		st.pair.Resume(st)
		st.warm(st.replica, price, want)
	}
}

func primaryComesAndGoes(st *stage) {
	st.refused(price, 100, "replica without a primary")
	st.check(st.primary.Ping())
	st.warm(st.replica, price, 100)
	st.check(st.primary.Close())

	st.primary = st.open(st.user)
	st.exec(st.primary, "UPDATE item SET price = 101 WHERE id = 1")
	st.pair.Resume(st)
	st.warm(st.replica, price, 101)
}

// A plan made from the replica's old catalog would tie the view to the wrong table.
func lateDDL(st *stage) {
	const view = "SELECT price FROM offer WHERE id = 1"
	owner := st.open(st.admin)
	st.replica = st.open(st.pair.OnReplica(st.admin))
	st.exec(owner, "CREATE TABLE sale (id INT PRIMARY KEY, price INT)")
	st.exec(owner, "INSERT INTO sale VALUES (1, 50)")
	st.exec(owner, "CREATE VIEW offer AS SELECT id, price FROM item")
	st.pair.Resume(st)
	st.warm(st.replica, view, 100)

	st.pair.Pause(st)
	st.exec(owner, "CREATE OR REPLACE VIEW offer AS SELECT id, price FROM sale")
	st.refused(view, 100, "replica behind")
	st.pair.Resume(st)
	st.warm(st.replica, view, 50)
	st.exec(owner, "UPDATE sale SET price = 51 WHERE id = 1")
	st.pair.Resume(st)
	st.warm(st.replica, view, 51)
}

// No record and no change of a mark will ever speak of this write.
func earlyOutsideWrite(st *stage) {
	const query = "SELECT n FROM stock"
	st.admin.Exec(st, "CREATE TABLE stock (n INT)", "INSERT INTO stock VALUES (1)")
	st.pair.Resume(st)
	st.check(st.primary.Ping())
	st.warm(st.replica, price, 100)
	st.pair.Pause(st)
	st.admin.Exec(st, "UPDATE stock SET n = 2")
	st.refused(query, 1, "replica behind")
	st.pair.Resume(st)
	st.warm(st.replica, query, 2)
}

func fragments(st *stage) {
	fetch := func(from *dbsql.DB, want int) {
		st.Helper()
		got, err := cachedsql.Fetch(st.Context(), cacheOf(from), "price", 0, func(ctx context.Context) (n int, err error) {
			err = st.replica.QueryRowContext(ctx, price).Scan(&n)
			return n, err
		})
		if err != nil || got != want {
			st.Fatalf("got %d, %v, want %d", got, err, want)
		}
	}
	st.check(st.primary.Ping())
	st.warm(st.replica, price, 100)
	st.pair.Pause(st)
	st.exec(st.primary, "UPDATE item SET price = 101 WHERE id = 1")
	fetch(st.primary, 100)
	fetch(st.replica, 100)
	st.pair.Resume(st)
	fetch(st.primary, 101)
	fetch(st.replica, 101)
}

// This one comes last, since it ends the replication.
func divergedAndPromoted(st *stage) {
	st.check(st.primary.Ping())
	st.warm(st.replica, otherPrice, 200)
	if st.user.Family == sql.MySQL {
		st.pair.OnReplica(st.admin).Exec(st, "UPDATE item SET price = 201 WHERE id = 2")
		st.eventually("the errant transaction", func() bool {
			st.check(st.replica.QueryRow(otherPrice).Scan(new(int)))
			return cacheOf(st.replica).Stats().BypassReasons["replica does not match"] > 0
		})
		st.refused(otherPrice, 201, "replica does not match")
	}
	st.pair.Promote(st)
	st.exec(st.replica, "UPDATE item SET price = 202 WHERE id = 2")
	st.warm(st.replica, otherPrice, 202)
	st.exec(st.open(st.pair.OnReplica(st.user)), "UPDATE item SET price = 203 WHERE id = 2")
	st.warm(st.replica, otherPrice, 203)
	st.expect(st.primary, otherPrice, 200)
}
