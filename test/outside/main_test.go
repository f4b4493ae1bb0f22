// Package outside tests that writes and DDL which bypass the driver are noticed, with default settings.
package outside

import (
	dbsql "database/sql"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

var strict = flag.Bool("strict", false, "fail if an outside write takes longer to become visible than the manual says")

func TestMain(m *testing.M) { peer.Main(m) }

// patience is far more than any poll takes, and far less than the TTL.
const patience = time.Minute

const (
	price      = "SELECT price FROM item WHERE id = 1"
	otherPrice = "SELECT price FROM item WHERE id = 2"
)

// A fixture is a database with an administrator, who makes outside writes, and a least-privilege account.
type fixture struct {
	*testing.T
	admin, user *testenv.Database
	params      []string
}

func newFixture(t *testing.T, s *testenv.Server, redis bool) *fixture {
	fx := &fixture{T: t, admin: s.NewDatabase(t), params: []string{"cache_ttl=10m"}}
	fx.user = fx.admin
	if s.Family != sql.SQLite {
		fx.user = fx.admin.NewUser(t)
	}
	fx.admin.Exec(t,
		"CREATE TABLE item (id INT PRIMARY KEY, price INT)", "INSERT INTO item VALUES (1, 100), (2, 200), (3, 300)",
		"CREATE TABLE probe (id INT PRIMARY KEY, n INT)", "INSERT INTO probe VALUES (1, 0)")
	if redis {
		fx.params = append(fx.params, "cache_redis="+testenv.Redis(t).URL, "cache_prefix="+fx.admin.Name)
	}
	return fx
}

func (fx *fixture) open(d *testenv.Database, more ...string) *dbsql.DB {
	return d.OpenCached(fx, append(more, fx.params...)...)
}

func (fx *fixture) exec(db *dbsql.DB, statement string) {
	fx.Helper()
	if _, err := db.Exec(statement); err != nil {
		fx.Fatalf("%s: %v", statement, err)
	}
}

// read returns a query's one value, or its error, as text.
func read(db *dbsql.DB, query string) (value string, hit bool) {
	hit = cachetest.Hit(db, func() {
		if err := db.QueryRow(query).Scan(&value); err != nil {
			value = "error"
		}
	})
	return value, hit
}

// eventually returns how long it waited. It polls slowly, since dozens of scenarios wait at once.
func (fx *fixture) eventually(what string, met func() bool) time.Duration {
	fx.Helper()
	began := time.Now()
	for ; !met(); time.Sleep(25 * time.Millisecond) {
		if time.Since(began) > patience {
			fx.Fatalf("no sign of %s", what)
		}
	}
	return time.Since(began)
}

// warm reads until there is a hit. Every answer must be right.
func (fx *fixture) warm(db *dbsql.DB, query, want string) {
	fx.Helper()
	fx.eventually("a hit", func() bool {
		got, hit := read(db, query)
		if got != want {
			fx.Fatalf("%s: got %s, want %s", query, got, want)
		}
		return hit
	})
}

// awaitValue waits for a hit, since a read that bypasses the cache has the new value while the old entry stands.
func (fx *fixture) awaitValue(db *dbsql.DB, query, want string) time.Duration {
	fx.Helper()
	return fx.eventually(query+" giving "+want, func() bool {
		got, hit := read(db, query)
		return got == want && hit
	})
}

// polled returns once the tables' statistics have been compared since the call, and those of MySQL have settled. It watches
// outside writes to another table become visible.
func (fx *fixture) polled(db *dbsql.DB) {
	fx.Helper()
	var last string
	var written time.Time
	began, changes := time.Now(), -1
	fx.eventually("polls", func() bool {
		value, hit := read(db, "SELECT n FROM probe WHERE id = 1")
		if hit && value != last {
			last, written = value, time.Time{}
			changes++
		}
		// One that comes just after a write that reaches all tables is missed.
		if hit && time.Since(written) > 3*time.Second {
			fx.admin.Exec(fx, "UPDATE probe SET n = n + 1")
			written = time.Now()
		}
		return changes >= 2 && time.Since(began) > 2500*time.Millisecond
	})
}

// scenarios spend their time waiting, so all of them run at once on all servers.
func TestScenarios(t *testing.T) {
	var servers []*testenv.Server
	testenv.Each(t, func(_ *testing.T, s *testenv.Server) { servers = append(servers, s) })
	var running sync.WaitGroup
	for _, s := range servers {
		for name, scenario := range scenarios {
			if s.Family != sql.SQLite {
				running.Go(func() { t.Run(s.Name+"/"+name, func(t *testing.T) { scenario(t, s) }) })
			}
		}
	}
	running.Wait()
}
