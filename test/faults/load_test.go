package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
)

// The pace is light, since many scenarios share two cores, and too slow for a standing open.
const (
	readPause  = 120 * time.Millisecond
	writePause = 80 * time.Millisecond
)

// process takes its Redis, if any, from the DSN.
func process(name string, role history.Role, d *testenv.Database, redisURL string, params ...string) history.Process {
	return history.Process{
		Name: name, Role: role, Driver: d.Cached, DSN: dsn(d, redisURL, params...), ReadPause: readPause, WritePause: writePause,
	}
}

// withOwnClient is a process that brings a go-redis client with the default settings.
func withOwnClient(name string, role history.Role, d *testenv.Database, redisURL string) history.Process {
	p := process(name, role, d, "")
	p.Driver, p.DSN = ownClientDriver, d.Cached+" "+redisURL+" "+d.DSN
	return p
}

// pair is two processes that read and write, one with each kind of client.
func pair(d *testenv.Database, redisURL string) []history.Process {
	return []history.Process{process("dsn", history.Both, d, redisURL), withOwnClient("client", history.Both, d, redisURL)}
}

// A load is a history in the making.
type load struct {
	*history.Run
	t *testing.T
	// active has the processes that are expected to make progress.
	active []history.Process
	// recoveredAt is when hits were last found to be back after a fault.
	recoveredAt time.Duration
}

func startLoad(t *testing.T, d *testenv.Database, processes ...history.Process) *load {
	observer := history.Observer(d)
	observer.ReadPause = 2 * readPause
	l := &load{Run: history.Start(t, d, observer), t: t}
	for _, p := range processes {
		l.add(p)
	}
	return l
}

// warmLoad returns once every process that reads has had hits.
func warmLoad(t *testing.T, d *testenv.Database, processes ...history.Process) *load {
	l := startLoad(t, d, processes...)
	l.awaitHits()
	l.work()
	return l
}

func (l *load) add(p history.Process) {
	l.Add(p)
	l.active = append(l.active, p)
}

// stopWaitingFor stops waiting for a process.
func (l *load) stopWaitingFor(name string) {
	l.active = slices.DeleteFunc(l.active, func(p history.Process) bool { return p.Name == name })
}

func (l *load) awaitEach(what string, done func(history.Process, history.Summary) bool) {
	l.t.Helper()
	l.Await(what, func(r history.Report) bool {
		return !slices.ContainsFunc(l.active, func(p history.Process) bool { return !done(p, r[p.Name]) })
	})
}

// work waits until every process has done some more of its work.
func (l *load) work() {
	l.t.Helper()
	const writes, reads = 6, 36
	before := l.Report()
	l.awaitEach("every process has got on with its work", func(p history.Process, s history.Summary) bool {
		return (p.Role&history.Writer == 0 || s.Writes >= before[p.Name].Writes+writes) &&
			(p.Role&history.Reader == 0 || s.Reads >= before[p.Name].Reads+reads)
	})
}

// outlastFault lets a fault last until it has been noticed, and work has gone on behind the fence if that is needed.
func (l *load) outlastFault() {
	l.t.Helper()
	l.work()
	l.work()
}

// awaitHits returns how long it took until every reader had hits again. It takes more of them than the
// leases granted before a fault can explain.
func (l *load) awaitHits() time.Duration {
	l.t.Helper()
	const bursts = 5
	from := history.Now()
	var took time.Duration
	l.awaitEach("every reader has hits", func(p history.Process, s history.Summary) bool {
		if p.Role&history.Reader == 0 {
			return true
		}
		first, _ := slices.BinarySearch(s.HitTimes, from)
		if len(s.HitTimes) < first+bursts {
			return false
		}
		took = max(took, s.HitTimes[first+bursts-1]-from)
		return true
	})
	return took
}

// recovers is called as a fault ends.
func (l *load) recovers() {
	l.t.Helper()
	from := history.Now()
	took := l.awaitHits()
	checkRecovery(l.t, from, from+took, recovery)
	l.recoveredAt = history.Now()
}

// finish lets the cache work for a while, then checks the history, that nothing failed, and that caching
// has not stopped again since the recovery.
func (l *load) finish() {
	l.t.Helper()
	l.work()
	l.ExpectSteadyCaching(l.recoveredAt)
	l.FinishWithoutFailures()
}

// survives puts the load through a fault.
func (l *load) survives(begin, end func()) {
	l.t.Helper()
	begin()
	l.outlastFault()
	end()
	l.recovers()
	l.finish()
}
