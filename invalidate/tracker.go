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
	// Dial connects to the database. It is nil for an embedded one, whose caller looks out for other
	// processes by itself.
	Dial   func(context.Context) (Locks, error)
	Logger *slog.Logger
	// Guest keeps the Tracker from taking the owner lock, from being counted among the processes, and from
	// watching the fence before a read asks for it.
	Guest bool
}

// A Tracker is one process's part in the protocol, for one database. It is safe for concurrent use.
type Tracker struct {
	log     log
	process uint64
	dial    func(context.Context) (Locks, error)
	// watchLine is nil, like dial, for an embedded database. Exchanges then do no I/O and run in place.
	watchLine *line
	local     bool
	guest     bool
	logger    *slog.Logger
	view      *view

	// life ends at Close, which waits for workers. Calls to Redis are not among them: a user's client may
	// ignore its context.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	leases [tableSlots]lease
	// paused sends reads to the database at once, until an exchange finds all in order again.
	paused atomic.Bool
	// needed is the Instant up to which an entry may be alive, and so the fence must be watched.
	needed atomic.Int64
	faults atomic.Uint64

	mu sync.Mutex
	// flying is the exchange under way, and next the one that new callers join.
	flying, next *round
	// anchor is from the last exchange that succeeded, tried the start of the last one of all.
	anchor anchor
	tried  clock.Instant
	// leap is how far the log's clock has lately run ahead of ours; it counts until leapEnds.
	leap     time.Duration
	leapEnds clock.Instant
	// enlisted is when the process last asked to be counted.
	enlisted clock.Instant
	// written is when a reply last had records.
	written clock.Instant
	// roundTrip leans towards the fastest recent exchanges.
	roundTrip time.Duration
	// down is why the log is out of reach, or nil, and advised what has been logged about it.
	down    error
	advised []string
	// wanted has the slots to declare, with the time of the last demand for each.
	wanted map[slot]clock.Instant

	// superseded is set once the database is known to be gone.
	superseded bool
	serial     uint64
	// writes are open in this process, and closes wait to be sent.
	writes map[*Write]struct{}
	closes []record
	// owed stands for the closes that were dropped while the log was down.
	owed Scope

	loads   map[Tag]*load
	fences  map[string]*fence
	lookout lookout
	history history
	// fencing counts the calls of InvalidateByFence that are under way.
	fencing int
}

// New starts a Tracker. It waits briefly for the log and for the grace of a new one, so that the first
// result can be cached. If the log is out of reach, the Tracker keeps trying.
func New(ctx context.Context, c Config) *Tracker {
	process := newToken()
	t := &Tracker{
		process: process, dial: c.Dial, local: c.Redis == nil, guest: c.Guest, logger: c.Logger, view: newView(process),
		next: newRound(), wanted: map[slot]clock.Instant{}, writes: map[*Write]struct{}{},
		loads: map[Tag]*load{}, fences: map[string]*fence{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	if c.Dial != nil {
		t.watchLine = newLine(c.Dial)
	}
	if t.local {
		t.log = &localLog{owner: t.watchLine, guest: c.Guest}
	} else {
		t.log = &redisLog{client: c.Redis, keys: []string{c.Key}, database: c.Database}
	}
	if c.Dial != nil {
		t.workers.Go(t.run)
	}

	t.mu.Lock()
	first := t.join()
	t.mu.Unlock()
	if c.Guest {
		<-first.done // It is failed if it takes too long.
		return t
	}
	wait := readWait
	if t.local {
		wait = exchangeWait // This exchange dials the database, as the caller has just done.
	}
	if t.wait(ctx, first.done, clock.Now()+wait) && !first.failed && first.trustedFrom-clock.Now() <= shortGrace &&
		clock.SleepUntil(ctx, first.trustedFrom) == nil {
		t.sync(ctx, clock.Now()+exchangeWait)
	}
	return t
}

// Generation changes whenever the catalog may have. It is as current as the last lease.
func (t *Tracker) Generation() uint64 { return t.view.generation.Load() }

// Epoch is random and common to all processes that can use each other's entries.
func (t *Tracker) Epoch() uint64 { return t.view.epoch.Load() }

// Faults counts the exchanges and the checks of the fence that have failed.
func (t *Tracker) Faults() uint64 { return t.faults.Load() }

// run does all that is driven by time. An idle tracker sends nothing.
func (t *Tracker) run() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-t.life.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		now := clock.Now()
		if r := t.flying; r != nil && now-r.sent > exchangeWait {
			t.fail(errTimeout)
		}
		t.expireAbandoned(now)
		t.reviewLoads(now)
		if t.flying == nil && t.due(now) {
			t.start()
		}
		t.mu.Unlock()
	}
}

func (t *Tracker) due(now clock.Instant) bool {
	watching := now < clock.Instant(t.needed.Load())
	switch {
	case t.down != nil:
		return (watching || len(t.fences) > 0 || t.owed != Nothing) && now-t.tried >= slowTick
	case len(t.writes) > 0, watching && t.local:
		return now-t.tried >= tick/4
	default:
		return watching && now-t.tried >= slowTick-tick/2
	}
}

// Close sends the closes that are waiting and gives up all locks. Every Write must have been ended.
func (t *Tracker) Close() {
	t.mu.Lock()
	for _, l := range t.loads {
		t.retire(l)
	}
	t.expireAbandoned(clock.Now())
	var last *round
	if t.down == nil && (len(t.closes) > 0 || t.owed != Nothing) {
		last = t.join()
	} else if t.down == nil {
		last = t.flying
	}
	t.mu.Unlock()
	if last != nil {
		<-last.done
	}

	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.workers.Wait()
	if t.watchLine != nil {
		t.watchLine.close()
	}
}

// newToken returns a random number other than zero, which stands for none.
func newToken() uint64 { return rand.Uint64() | 1 }
