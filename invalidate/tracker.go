package invalidate

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// Config says where a Tracker's log and locks are.
type Config struct {
	// Redis holds the log under Key. If it is nil, the log runs in the process, and all handles on the
	// database must share the Tracker.
	Redis redis.Scripter
	Key   string
	// Database tells apart the databases that share a log. Each has its own fence.
	Database string
	// Dial connects to the database. It is nil for an embedded database, whose caller detects other processes'
	// writes by itself. Exchanges with the log then do no I/O, and cannot fail.
	Dial   func(context.Context) (Locks, error)
	Logger *slog.Logger
	// Guest is for tools that only inspect or invalidate. It keeps the Tracker from taking the owner lock, from
	// being counted among the processes, and from watching the fence before a read asks for it.
	Guest bool
}

// A Tracker is one process's part in the protocol, for one database. It is safe for concurrent use.
//
// Each of its parts has a file of its own.
type Tracker struct {
	config Config
	// process is the random name by which the log knows this Tracker.
	process uint64
	log     log
	// conn watches the fence, and without Redis it also holds the owner lock. An embedded database never uses it.
	conn *lockConn

	// lifetime ends at Close, which then waits for the workers. Calls to Redis are not among those, because a
	// user's client may ignore its context.
	lifetime context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup

	// A hit reads only the view and the leases, and takes no lock to do so.
	view   *logView
	leases leaseTable
	faults atomic.Uint64

	// mu guards the parts below. One mutex serves them all, because a request is built from all of them at one
	// instant, and its reply changes all of them at another. No call to Redis or the database is made under it.
	// Unexported methods need it held, unless they take a context or their comment says otherwise.
	mu        sync.Mutex
	exchanges exchangeQueue
	logClock  logClock
	outage    outage
	demand    leaseDemand
	writes    writeSet
	loads     map[Tag]*tableLoad
	fences    fenceSet
	watcher   fenceWatcher
	history   history
}

// New starts a Tracker. It waits briefly for the log, and for the grace period of a new one, so that the first
// result can be cached. If the log is out of reach, the Tracker keeps trying.
func New(ctx context.Context, c Config) *Tracker {
	t := &Tracker{config: c, process: newToken(), conn: newLockConn(c.Dial), loads: map[Tag]*tableLoad{}}
	t.lifetime, t.stop = context.WithCancel(context.Background())
	t.view = newView(t.process)
	t.exchanges.next = newExchange()
	t.demand.slots = map[slot]clock.Instant{}
	t.writes.open = map[writeID]*Write{}
	t.fences.bySchema = map[string]*fence{}
	t.log = &redisLog{client: c.Redis, keys: []string{c.Key}, database: c.Database}
	patience := readWait
	if t.logIsLocal() {
		t.log = &localLog{conn: t.conn, guest: c.Guest}
		patience = exchangeWait // The first exchange dials the database, as the caller has just done.
	}
	if !t.embedded() {
		t.workers.Go(t.runTicker)
	}

	first := t.lockAndJoin()
	if c.Guest {
		<-first.done // The ticker fails an exchange that takes too long.
		return t
	}
	soonTrusted := t.awaitExchange(ctx, first, clock.Now()+patience) && first.trustedFrom-clock.Now() <= shortGrace
	if soonTrusted && clock.SleepUntil(ctx, first.trustedFrom) == nil {
		t.awaitTrust(ctx, clock.Now()+exchangeWait)
	}
	return t
}

// logIsLocal reports whether the log runs in this process. It needs no lock.
func (t *Tracker) logIsLocal() bool { return t.config.Redis == nil }

// embedded reports whether the database runs in this process, and so has no locks. It needs no lock.
func (t *Tracker) embedded() bool { return t.config.Dial == nil }

// Generation changes whenever the catalog may have changed. It is as current as the last lease.
func (t *Tracker) Generation() uint64 { return t.view.generation.Load() }

// Epoch is random, and common to all processes that can use each other's entries.
func (t *Tracker) Epoch() uint64 { return t.view.epoch.Load() }

// Faults counts the exchanges and the checks of the fence that have failed.
func (t *Tracker) Faults() uint64 { return t.faults.Load() }

// runTicker is the goroutine that does all that is driven by time. An idle Tracker sends nothing.
func (t *Tracker) runTicker() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-t.lifetime.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		now := clock.Now()
		if e := t.exchanges.current; e != nil && now-e.sent > exchangeWait {
			t.failExchange(errTimeout)
		}
		t.expireAbandoned(now)
		t.reviewLoads(now)
		if t.exchanges.current == nil && t.exchangeDue(now) {
			t.join()
		}
		t.mu.Unlock()
	}
}

// exchangeDue reports whether the process must talk to the log although no caller has asked it to.
func (t *Tracker) exchangeDue(now clock.Instant) bool {
	watching := t.leases.watchUntil.After(now)
	quietFor := now - t.exchanges.lastSent
	switch {
	case t.outage.err != nil:
		needsLog := watching || len(t.fences.bySchema) > 0 || t.writes.droppedCloses != Nothing
		return needsLog && quietFor >= slowTick
	case len(t.writes.open) > 0, watching && t.logIsLocal():
		// Opens and the owner lock are confirmed at each tick, which is several times within a new log's grace.
		return quietFor >= tick/4
	default:
		return watching && quietFor >= slowTick-tick/2
	}
}

// Close sends the closes that are waiting, and gives up all locks. Every Write must have been ended.
func (t *Tracker) Close() {
	t.mu.Lock()
	t.retireAllStanding()
	t.expireAbandoned(clock.Now())
	if t.outage.err == nil {
		last := t.exchanges.current
		if len(t.writes.closes) > 0 || t.writes.droppedCloses != Nothing {
			last = t.join()
		}
		if last != nil {
			_ = t.waitUnlocked(context.Background(), last.done, nil) // Only a context's end is an error.
		}
	}
	// Workers are started under the mutex, and only while the lifetime lasts, so none can start after this.
	t.stop()
	t.mu.Unlock()
	t.workers.Wait()
	t.conn.close()
}

// waitUnlocked releases the mutex, which the caller holds, until either channel is closed or ctx ends.
func (t *Tracker) waitUnlocked(ctx context.Context, one, other <-chan struct{}) error {
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-one:
	case <-other:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// newToken returns a random number other than zero, which stands for none.
func newToken() uint64 { return rand.Uint64() | 1 }
