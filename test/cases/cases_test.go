// Package cases runs the scripts in testdata on the plain and the caching drivers and compares them.
package cases

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

var everyMode = flag.Bool("every-mode", false, "run every case in every mode on every server")

const (
	// maxRuns bounds the runs of a case that may be set aside because the cache reported a late answer.
	maxRuns = 3
	// A case spends most of its time waiting for its first connection.
	parallelCases = 6
)

func TestMain(m *testing.M) {
	// In UTC a time that has lost its zone would look right. Peers inherit the setting.
	if err := os.Setenv("TZ", "Asia/Kolkata"); err != nil {
		panic(err)
	}
	peer.Main(m)
}

// mode is one way to run a script.
type mode struct {
	name     string
	plain    bool
	prepared bool
	limited  bool // under a least-privilege account, which may be refused steps and need not get hits
	redis    func(testing.TB) *testenv.RedisServer
	params   []string
}

// modesFor returns the modes that a script can run in on a server.
func modesFor(s *testenv.Server, c *script) []mode {
	modes := []mode{{name: "local"}, {name: "local-prepared", prepared: true}}
	if s.Plain == "sqlite" {
		return modes
	}
	if c.uses("2") {
		modes = nil
	}
	modes = append(modes,
		mode{name: "redis", redis: testenv.Redis},
		mode{name: "redis-prepared", redis: testenv.Redis, prepared: true},
		mode{name: "redis-only", redis: testenv.Redis, params: []string{"cache_memory=0"}},
	)
	if !c.uses("u") {
		modes = append(modes, mode{name: "limited", redis: testenv.Redis, limited: true})
	}
	if usual := usualModes[s.Name]; usual != nil && !*everyMode {
		modes = slices.DeleteFunc(modes, func(m mode) bool { return !slices.Contains(usual, m.name) })
	}
	return modes
}

// usualModes saves time on the servers where a fresh database is dear.
var usualModes = map[string][]string{
	"mysql":         {"redis", "limited"},
	"postgres":      {"local", "redis", "redis-prepared", "limited"},
	"postgres-next": {"redis"},
}

func TestCases(t *testing.T) {
	if _, offset := time.Now().Zone(); offset == 0 {
		t.Fatal("the local zone was loaded before TZ was set")
	}
	scripts := loadScripts(t)
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		var running sync.WaitGroup
		slots := make(chan struct{}, parallelCases)
		for _, c := range scripts {
			if !c.runsOn(s) {
				continue
			}
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t.Run(c.name, func(t *testing.T) { testScript(t, s, c) })
			})
		}
		running.Wait()
	})
}

func testScript(t *testing.T, s *testenv.Server, c *script) {
	references := map[[2]bool][][]call{}
	for _, m := range modesFor(s, c) {
		t.Run(m.name, func(t *testing.T) {
			kind := [2]bool{m.prepared, m.limited}
			if references[kind] == nil {
				references[kind] = reference(t, s, c, m)
			}
			// The cache rightly goes to the database when Redis is late, as it can be on a busy machine, and says so
			// in its statistics. Only such a run, or one across a quarter hour, is repeated. Any other missed hit fails.
			for run := 1; ; run++ {
				began := time.Now()
				got := play(t, s, c, m)
				compare(t, c, got, references[kind])
				missed := missedHits(s, c, got)
				if m.limited || len(missed) == 0 {
					return
				}
				explained := slices.ContainsFunc(slices.Concat(got...), call.sawDelay) || waitOutQuarterHour(began)
				if !explained || run == maxRuns {
					t.Fatalf("no hit in run %d at:\n%s", run, strings.Join(missed, "\n"))
				}
				t.Logf("a late answer or the clock explains the missed hit at %s", missed[0])
			}
		})
	}
}

// waitOutQuarterHour reports whether a quarter hour has been near since the given time, and waits until it no longer
// is. Results that may depend on the date end then, and are not stored for two seconds on either side.
func waitOutQuarterHour(since time.Time) bool {
	const margin = 3 * time.Second
	quarter := time.Now().Add(margin).Truncate(15 * time.Minute)
	time.Sleep(time.Until(quarter.Add(margin)))
	return since.Before(quarter.Add(margin))
}

// sawDelay reports whether the cache had given up waiting for its log or its store by the end of the call.
func (c call) sawDelay() bool {
	return c.stats.Faults > 0 || c.stats.BypassReasons["log unavailable"] > 0
}

// reference plays a script on the plain driver. It also proves that the script does what it says,
// and that the proxy would notice each query.
func reference(t *testing.T, s *testenv.Server, c *script, m mode) [][]call {
	calls := play(t, s, c, mode{plain: true, prepared: m.prepared, limited: m.limited})
	for i, step := range c.steps {
		for _, call := range calls[i] {
			if !m.limited && step.fails != (call.Err != "") {
				t.Fatalf("%s\nthe plain driver's error is %q", step.source, call.Err)
			}
			if step.Op == peer.Query && call.Err == "" && !call.sent {
				t.Fatalf("%s\nthe proxy did not see the plain driver's query", step.source)
			}
		}
	}
	return calls
}

func compare(t *testing.T, c *script, got, want [][]call) {
	for i, step := range c.steps {
		for n, g := range got[i] {
			w := want[i][n]
			if step.verb == "live" {
				if g.hit || w.sent && !g.sent {
					t.Fatalf("%s\ncall %d did not reach the database", step.source, n+1)
				}
				g.Result, w.Result = withoutRows(g.Result), withoutRows(w.Result)
			}
			if !reflect.DeepEqual(g.Result, w.Result) {
				t.Fatalf("%s\ncall %d (hit: %t) is WRONG\n got %+v\nwant %+v", step.source, n+1, g.hit, g.Result, w.Result)
			}
			if step.Op == peer.Query && g.hit && g.sent {
				t.Fatalf("%s\ncall %d was counted as a hit but reached the database", step.source, n+1)
			}
		}
	}
}

func withoutRows(r peer.Result) peer.Result {
	r.Sets = slices.Clone(r.Sets)
	for i := range r.Sets {
		r.Sets[i].Rows = nil
	}
	return r
}

// missedHits lists the steps with a call that should have been a hit and was not.
func missedHits(s *testenv.Server, c *script, got [][]call) (missed []string) {
	foreignWrite := false
	for i, step := range c.steps {
		foreignWrite = foreignWrite || step.who == "2" && step.Op == peer.Exec
		if s.Plain == "sqlite" && step.verb == "kept" && (foreignWrite || step.who == "2") {
			continue
		}
		for n := len(got[i]) - verbs[step.verb].hits; n < len(got[i]); n++ {
			if !got[i][n].hit {
				missed = append(missed, fmt.Sprintf("%s (call %d; %+v)", step.source, n+1, got[i][n].stats))
				break
			}
		}
	}
	return missed
}
