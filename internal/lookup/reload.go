package lookup

import (
	"context"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// reloaders bounds the reloads that run at once, and so the connections that they add to the user's pool.
	reloaders = 2
	// queuedReloads may wait for those. Any more are dropped, and asked for again by a later hit.
	queuedReloads = 256
	// reloadAgain is the pause before a hit asks again for a reload that has not replaced the entry.
	reloadAgain = 100 * time.Millisecond
	reloadLimit = time.Minute
)

// A reloader makes entries anew in the background. It starts with the first reload.
type reloader struct {
	mu      sync.Mutex
	closed  bool
	jobs    chan func(context.Context)
	end     context.CancelFunc
	workers sync.WaitGroup
}

// Due reports whether the entry just served is to be reloaded: it is stale, or in demand and near its end.
func (s *Search) Due(e *Entry) bool {
	return (s.Now >= e.ripe || s.Outcome == usage.StaleHit) && s.claimReload(e)
}

func (s *Search) claimReload(e *Entry) bool {
	if s.Hints.Background || s.Outcome != usage.StaleHit && (!s.Reloadable || e.cost < worthALock && e.demand.Add(1) < 2) {
		return false
	}
	at := e.reloadAt.Load()
	return int64(s.Now) >= at && e.reloadAt.CompareAndSwap(at, math.MaxInt64)
}

// Reload runs load in the background, under hints that make it replace the entry unless another process has just
// done so.
func (s *Search) Reload(caller context.Context, e *Entry, load func(context.Context)) {
	h := Hints{TTL: s.Hints.TTL, Stale: s.Hints.Stale, MaxRows: s.Hints.MaxRows, Scope: s.Hints.Scope, Background: true}
	// An entry's age is known only roughly in other processes, so a successor must be clearly younger.
	if h.Refresh = e.born + (e.ripe-e.born)/2; s.Outcome == usage.StaleHit {
		h.Refresh = 1
	}
	// Hooks and build functions may go by the caller's values.
	values := context.WithValue(context.WithoutCancel(caller), hintsKey{}, &h)
	retry := func() { e.reloadAt.Store(int64(invalidate.Now() + reloadAgain)) }
	faults := s.Tiers.config.Faults

	queued := s.Tiers.reloader.enqueue(func(life context.Context) {
		defer retry()
		defer func() {
			// No caller could recover this. One meets it again, once the entry is too old to serve.
			if cause := recover(); cause != nil {
				faults.Report("reload panic", "a build function panicked in the background", "panic", cause, "stack", string(debug.Stack()))
			}
		}()
		ctx, cancel := context.WithTimeout(values, reloadLimit)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		load(ctx)
	})
	if !queued {
		retry()
	}
}

func (r *reloader) enqueue(job func(context.Context)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	if r.jobs == nil {
		r.start()
	}
	select {
	case r.jobs <- job:
		return true
	default:
		return false
	}
}

func (r *reloader) start() {
	life, end := context.WithCancel(context.Background())
	r.jobs, r.end = make(chan func(context.Context), queuedReloads), end
	for range reloaders {
		r.workers.Go(func() {
			for job := range r.jobs {
				if life.Err() == nil {
					job(life)
				}
			}
		})
	}
}

// StopReloads cancels those under way and waits for them. It is called once.
func (t *Tiers) StopReloads() {
	r := &t.reloader
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	if r.jobs != nil {
		r.end()
		close(r.jobs)
		r.workers.Wait()
	}
}
