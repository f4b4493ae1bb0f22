// Package outside tests that writes and DDL which go round the driver are noticed, with default settings.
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
	"github.com/cachedsql/cachedsql/test/peer"
)

var strict = flag.Bool("strict", false, "fail if an outside write takes longer to show than the manual says")

func TestMain(m *testing.M) { peer.Main(m) }

// patience is far more than any poll takes, and far less than the TTL.
const patience = time.Minute

const (
	price      = "SELECT price FROM item WHERE id = 1"
	otherPrice = "SELECT price FROM item WHERE id = 2"
)

// A stage is a database with an administrator, who writes round the driver, and a least-privilege account.
type stage struct {
	*testing.T
	admin, user *testenv.Database
	params      []string
}

func newStage(t *testing.T, s *testenv.Server, redis bool) *stage {
	st := &stage{T: t, admin: s.NewDatabase(t), params: []string{"cache_ttl=10m"}}
	if st.user = st.admin; s.Family != sql.SQLite {
		st.user = st.admin.NewUser(t)
	}
	st.admin.Exec(t,
		"CREATE TABLE item (id INT PRIMARY KEY, price INT)", "INSERT INTO item VALUES (1, 100), (2, 200), (3, 300)",
		"CREATE TABLE probe (id INT PRIMARY KEY, n INT)", "INSERT INTO probe VALUES (1, 0)")
	if redis {
		st.params = append(st.params, "cache_redis="+testenv.Redis(t).URL, "cache_prefix="+st.admin.Name)
	}
	return st
}

func (st *stage) open(d *testenv.Database, more ...string) *dbsql.DB {
	return d.OpenCached(st, append(more, st.params...)...)
}

func (st *stage) exec(db *dbsql.DB, statement string) {
	st.Helper()
	if _, err := db.Exec(statement); err != nil {
		st.Fatalf("%s: %v", statement, err)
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
func (st *stage) eventually(what string, met func() bool) time.Duration {
	st.Helper()
	began := time.Now()
	for ; !met(); time.Sleep(25 * time.Millisecond) {
		if time.Since(began) > patience {
			st.Fatalf("no sign of %s", what)
		}
	}
	return time.Since(began)
}

// warm reads until there is a hit. Every answer must be right.
func (st *stage) warm(db *dbsql.DB, query, want string) {
	st.Helper()
	st.eventually("a hit", func() bool {
		got, hit := read(db, query)
		if got != want {
			st.Fatalf("%s: got %s, want %s", query, got, want)
		}
		return hit
	})
}

// shows waits for a hit, since a read that bypasses the cache has the new value while the old entry stands.
func (st *stage) shows(db *dbsql.DB, query, want string) time.Duration {
	st.Helper()
	return st.eventually(query+" giving "+want, func() bool {
		got, hit := read(db, query)
		return got == want && hit
	})
}

// polled returns once the marks have been compared since the call, and those of MySQL have settled. It watches
// outside writes to another table show.
func (st *stage) polled(db *dbsql.DB) {
	st.Helper()
	var last string
	var written time.Time
	began, changes := time.Now(), -1
	st.eventually("polls", func() bool {
		value, hit := read(db, "SELECT n FROM probe WHERE id = 1")
		if hit && value != last {
			last, written = value, time.Time{}
			changes++
		}
		// One that comes just after a write that reaches all tables is missed.
		if hit && time.Since(written) > 3*time.Second {
			st.admin.Exec(st, "UPDATE probe SET n = n + 1")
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
