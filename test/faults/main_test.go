// Package faults shows that no failure of Redis, a process, the network or the database gives a stale row or
// an error of the cache's making, and that hits come back afterwards.
//
// Each scenario runs on real servers and processes beside an observer without a cache, and Porcupine checks
// what they all saw. Those under load meet a fault at a random point; scripted ones put it where one
// safeguard alone stands between it and a stale row.
package faults

import (
	"flag"
	"fmt"
	"log"
	"net/url"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9/logging"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/test/peer"
)

const (
	// recovery is how soon after the end of a fault hits must be back.
	recovery = 5 * time.Second
	// openLife is how long a write whose outcome is unknown keeps its tables uncached.
	openLife = 30 * time.Second

	logKey = "cachedsql:log"
)

// turns limits the scenarios that run at once. They mostly wait, so that is more than there are cores.
var turns = make(chan struct{}, 6)

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "1000"); err != nil {
		log.Fatal(err)
	}
	logging.Disable()
	if err := mysql.SetLogger(&mysql.NopLogger{}); err != nil {
		log.Fatal(err)
	}
	peer.Main(m)
}

// A trial is one attempt at a scenario.
type trial struct {
	*testing.T
	disturbed string
}

// spoil records an outcome that a stalled machine can explain, such as hits that came back late. The scenario
// is then tried again. A wrong row or an error never is.
func (t *trial) spoil(format string, args ...any) {
	t.disturbed = fmt.Sprintf(format, args...)
	t.Log(t.disturbed)
}

// recovered is told how long hits took to come back after a fault.
func (t *trial) recovered(took, limit time.Duration) {
	t.Helper()
	t.Logf("hits were back after %v", took.Round(time.Millisecond))
	if took > limit {
		t.spoil("hits took %v to come back", took)
	}
}

// scenario runs play beside the other scenarios.
func scenario(t *testing.T, play func(*trial)) {
	t.Parallel()
	turns <- struct{}{}
	defer func() { <-turns }()
	attempt(t, play)
}

// longScenario is for those that sit out an open's life, which would hold up the rest.
func longScenario(t *testing.T, play func(*trial)) {
	t.Parallel()
	attempt(t, play)
}

func attempt(t *testing.T, play func(*trial)) {
	const attempts = 3
	var last trial
	for range attempts {
		t.Run("try", func(t *testing.T) {
			last = trial{T: t}
			play(&last)
		})
		if last.disturbed == "" || t.Failed() {
			return
		}
	}
	t.Errorf("%d times over: %s", attempts, last.disturbed)
}

// onBoth runs a scenario on MariaDB and on PostgreSQL, whose locks differ.
func onBoth(t *testing.T, play func(*trial, *testenv.Database)) {
	t.Parallel()
	t.Run("mariadb", func(t *testing.T) { scenario(t, func(t *trial) { play(t, mariaDB(t)) }) })
	t.Run("postgres", func(t *testing.T) { scenario(t, func(t *trial) { play(t, postgres(t)) }) })
}

func mariaDB(t testing.TB) *testenv.Database  { return testenv.MariaDB(t).NewDatabase(t) }
func postgres(t testing.TB) *testenv.Database { return testenv.PostgreSQL(t).NewDatabase(t) }

// standalone starts one private Redis server.
func standalone(t testing.TB) (node *testenv.RedisNode, redisURL string) {
	d := testenv.StartDeployment(t, testenv.RedisLayout{})
	return d.Primaries[0], d.URL()
}

// proxied returns a way to a Redis server that can fail for some processes only.
func proxied(t testing.TB, node *testenv.RedisNode) (proxy *testenv.Proxy, redisURL string) {
	proxy = testenv.NewProxy(t, node.Addr)
	return proxy, "redis://" + proxy.Addr
}

// dsn returns the DSN that uses a Redis URL, or none if that is empty.
func dsn(d *testenv.Database, redisURL string, params ...string) string {
	if redisURL != "" {
		params = append(params, "cache_redis="+url.QueryEscape(redisURL))
	}
	return d.With(params...)
}

// await bounds every wait for something that must happen.
var await = testenv.Within(time.Minute)

// opens counts the open writes in a server's log, and those of them that are standing opens.
func opens(t testing.TB, node *testenv.RedisNode) (all, standing int) {
	const standingFlag = 16 + 19 // past the position, the time and the rest of the record's header
	fields, err := node.Admin.HGetAll(t.Context(), logKey).Result()
	if err != nil {
		t.Fatal(err)
	}
	for name, record := range fields {
		if name[0] == 'o' {
			all++
			standing += int(record[standingFlag] & 1)
		}
	}
	return all, standing
}

func awaitStanding(t testing.TB, node *testenv.RedisNode) {
	t.Helper()
	await(t, "the log has a standing open", func() bool { _, standing := opens(t, node); return standing > 0 })
}
