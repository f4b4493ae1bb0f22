package tier

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// getTimeout leaves a little of the promised 80 ms for waking the caller.
	getTimeout = 75 * time.Millisecond
	// backgroundTimeout is the deadline of the calls that nobody waits for.
	backgroundTimeout = 2 * time.Second
	// closeTimeout bounds each of the two waits in Close.
	closeTimeout = 100 * time.Millisecond
	// maxCallers bounds the goroutines that read, lock and probe, including those that are stuck in the Store.
	maxCallers = 2 * maxGetters
)

// A Guard keeps a Store from costing its callers more than a short wait, even if the Store has long timeouts and
// ignores contexts. The Store is only ever called from the Guard's own goroutines, so a caller can leave at any time.
//
// One failed or late Get opens a circuit breaker. Calls then return at once, until a probe in the background finds
// the Store healthy again. A Guard is safe for concurrent use.
type Guard struct {
	store store.Store
	// lifetime ends when Close calls cancel.
	lifetime context.Context
	cancel   context.CancelFunc
	uptime   atomic.Pointer[uptime]
	faults   atomic.Uint64

	// callers and writers bound the goroutines. They are apart so that a backlog of writes cannot stop reads.
	callers, writers *pool
	// A write takes its turn at encoding, then room for its bytes, then its turn at the Store.
	encoding, putBytes, setting *semaphore.Weighted
}

// NewGuard guards s until Close. It calls onChange with the cause when s goes down, and with nil when it is back.
// The calls come in order from one goroutine, and must not block.
func NewGuard(s store.Store, onChange func(err error)) *Guard {
	g := &Guard{
		store:    s,
		callers:  newPool(maxCallers),
		writers:  newPool(maxQueuedPuts),
		encoding: semaphore.NewWeighted(1),
		putBytes: semaphore.NewWeighted(maxPutBytes),
		setting:  semaphore.NewWeighted(maxSetters),
	}
	g.lifetime, g.cancel = context.WithCancel(context.Background())
	g.beginUptime()
	g.callers.tryGo(func() { g.runBreaker(onChange) })
	return g
}

func (g *Guard) up() bool { return g.uptime.Load().Err() == nil }

// Faults returns how many calls have failed, timed out, or been dropped because too many were waiting. Calls
// that are skipped while the breaker is open do not count.
func (g *Guard) Faults() uint64 { return g.faults.Load() }

// Close gives queued Puts a moment to finish and ends the goroutines. One that is stuck in the Store ends when
// the Store returns. After Close, Get misses and Put does nothing.
func (g *Guard) Close() {
	g.writers.wait(closeTimeout)
	g.cancel()
	g.callers.wait(closeTimeout)
}

// A pool runs a bounded number of goroutines. Unlike with an errgroup.Group, the wait for them can time out.
type pool struct {
	size  int64
	slots *semaphore.Weighted
}

func newPool(size int64) *pool { return &pool{size, semaphore.NewWeighted(size)} }

// tryGo runs f on a new goroutine. It reports false if the pool is full, or while someone waits for it to empty.
func (p *pool) tryGo(f func()) bool {
	if !p.slots.TryAcquire(1) {
		return false
	}
	go func() {
		defer p.slots.Release(1)
		f()
	}()
	return true
}

func (p *pool) wait(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := p.slots.Acquire(ctx, p.size); err == nil {
		p.slots.Release(p.size)
	}
}
