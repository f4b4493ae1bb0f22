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
	maxGets      = 512
)

// Guard keeps a Store from costing its callers more than a short wait, even if the Store has long timeouts and
// ignores contexts. One failed or late Get opens a breaker: calls then return at once, until a probe in the
// background finds the Store well again. It is safe for concurrent use.
type Guard struct {
	store store.Store
	// life ends with Close.
	life context.Context
	end  context.CancelFunc
	// running counts the goroutines. The breaker's is one of them until life ends.
	running sync.WaitGroup
	uptime  atomic.Pointer[uptime]
	faults  atomic.Uint64

	// gets hands a request to an idle getter. Getters stay, since a new goroutine has to grow its stack.
	gets    chan *get
	mu      sync.Mutex
	getters int

	puts putQueue
}

// get is one call of Store.Get, or with lock set of Store.Add, made on another goroutine so that the caller can
// leave.
type get struct {
	key   string
	lock  time.Duration
	up    *uptime
	reply chan []byte
}

// NewGuard guards s until Close. It calls onChange, if that is not nil, with the cause when s goes down and with
// nil when it is back. The calls come in order from one goroutine, and must not block.
func NewGuard(s store.Store, onChange func(err error)) *Guard {
	if onChange == nil {
		onChange = func(error) {}
	}
	g := &Guard{store: s, gets: make(chan *get)}
	g.life, g.end = context.WithCancel(context.Background())
	g.uptime.Store(newUptime(g.life))
	g.running.Go(func() { g.superviseBreaker(onChange) })
	g.startPuts()
	return g
}

// Get returns the value under key, or nil after a miss, any fault or the end of ctx. It waits at most 80 ms.
func (g *Guard) Get(ctx context.Context, key string) []byte { return g.ask(ctx, &get{key: key}) }

// Lock takes a lock that expires after ttl. It reports false only if someone else has it: the lock saves work,
// so a fault must not stop any. It waits at most 80 ms.
func (g *Guard) Lock(ctx context.Context, key string, ttl time.Duration) bool {
	return g.ask(ctx, &get{key: key, lock: ttl}) == nil
}

func (g *Guard) up() bool { return g.uptime.Load().Err() == nil }

func (g *Guard) ask(ctx context.Context, request *get) []byte {
	up := g.uptime.Load()
	if up.Err() != nil || ctx.Err() != nil {
		return nil
	}
	request.up, request.reply = up, make(chan []byte, 1)
	select {
	case g.gets <- request:
	default:
		if !g.addGetter(request) {
			g.faults.Add(1)
			return nil
		}
	}
	select {
	case value := <-request.reply:
		return value
	case <-up.Done():
	case <-ctx.Done():
	}
	return nil
}

// Faults returns how many calls have failed, timed out, or been dropped because too many were waiting. Calls
// that are skipped while the breaker is open do not count.
func (g *Guard) Faults() uint64 { return g.faults.Load() }

func (g *Guard) addGetter(first *get) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.getters == maxGets || g.life.Err() != nil {
		return false
	}
	g.getters++
	g.running.Go(func() {
		for request := first; ; {
			request.reply <- g.fetch(request)
			select {
			case request = <-g.gets:
			case <-g.life.Done():
				return
			}
		}
	})
	return true
}

// fetch calls the Store under a watchdog. Neither follows the caller's context: a caller that gives up is no
// fault, and a stalled Store is found out even if every caller gives up early.
func (g *Guard) fetch(request *get) []byte {
	up, key := request.up, request.key
	watchdog := time.AfterFunc(getTimeout, func() { g.trip(up, key, errSlow) })
	if request.lock > 0 {
		defer watchdog.Stop()
		held := []byte{1}
		if added, err := g.store.Add(up, key, held, request.lock); added || err != nil {
			return nil
		}
		return held
	}
	value, err := g.store.Get(up, key)
	if !watchdog.Stop() {
		return nil
	}
	if err != nil {
		g.trip(up, key, err)
		return nil
	}
	return value
}

// Close gives queued Puts a moment to finish and ends the goroutines. One that is stuck in the Store ends when
// the Store lets it go. After Close, Get misses and Put does nothing.
func (g *Guard) Close() {
	g.puts.drain()
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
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
