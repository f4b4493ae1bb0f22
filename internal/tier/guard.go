package tier

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// getTimeout leaves a little of the promised 80 ms for waking the caller.
	getTimeout = 75 * time.Millisecond
	// callTimeout is the deadline of the calls that nobody waits for.
	callTimeout = 2 * time.Second
	// closeTimeout bounds each of the two waits in Close.
	closeTimeout = 100 * time.Millisecond
)

// Guard keeps a Store from costing its callers more than a short wait, even if the Store has long timeouts and
// ignores contexts. One failed or late Get opens a breaker: calls then return at once, until a probe in the
// background finds the Store well again. It is safe for concurrent use.
type Guard struct {
	store        store.Batcher
	mostGetters  int32
	longestBatch int
	// life ends with Close.
	life context.Context
	end  context.CancelFunc
	// running counts the goroutines. The breaker's is one of them until life ends.
	running sync.WaitGroup
	uptime  atomic.Pointer[uptime]
	faults  atomic.Uint64

	// starting keeps goroutines from being started once life has ended. started counts those that are left.
	starting sync.Mutex
	started  atomic.Int32

	puts putQueue
}

// NewGuard guards s until Close. It calls onChange, if that is not nil, with the cause when s goes down and with
// nil when it is back. The calls come in order from one goroutine, and must not block.
func NewGuard(s store.Store, onChange func(err error)) *Guard {
	if onChange == nil {
		onChange = func(error) {}
	}
	g := &Guard{}
	g.use(s)
	g.life, g.end = context.WithCancel(context.Background())
	g.uptime.Store(newUptime(g.life))
	g.running.Go(func() { g.superviseBreaker(onChange) })
	g.startPuts()
	return g
}

func (g *Guard) up() bool { return g.uptime.Load().Err() == nil }

// Faults returns how many calls have failed, timed out, or been dropped because too many were waiting. Calls
// that are skipped while the breaker is open do not count.
func (g *Guard) Faults() uint64 { return g.faults.Load() }

// start runs f on a goroutine that Close waits for, and reports false if it is too late for that or too many are
// stuck in the Store.
func (g *Guard) start(f func()) bool {
	g.starting.Lock()
	defer g.starting.Unlock()
	if g.life.Err() != nil || g.started.Load() >= 2*mostGetters {
		return false
	}
	g.started.Add(1)
	g.running.Go(func() {
		defer g.started.Add(-1)
		f()
	})
	return true
}

// Close gives queued Puts a moment to finish and ends the goroutines. One that is stuck in the Store ends when
// the Store lets it go. After Close, Get misses and Put does nothing.
func (g *Guard) Close() {
	g.puts.drain()
	g.starting.Lock()
	g.end()
	g.starting.Unlock()
	waitBriefly(&g.running)
}

func waitBriefly(wg *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(closeTimeout):
	}
}
