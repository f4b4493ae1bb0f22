package engine

import (
	"context"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/usage"
)

// A reload fills an entry again in the background, while callers are still served the old one.

const (
	// reloadWorkers bounds the reloads that run at once, and so the connections that they add to the user's.
	reloadWorkers = 2
	// queuedReloads may wait for a worker. Any more are dropped, and asked for again by a later hit.
	queuedReloads = 256
	// reloadRetry is the pause before a hit asks again for a reload that has not replaced the entry.
	reloadRetry   = 100 * time.Millisecond
	reloadTimeout = time.Minute
	// reloadIdle is how long a worker keeps a connection that it has no use for.
	reloadIdle = time.Minute
)

// reloadable reports whether a new connection would give the query's result. It would lack this one's own settings,
// those that policies read, and its database if that is private.
func (c *Conn) reloadable(q *call) bool {
	sameSettings := !c.state.Altered() || c.engine.hooked()
	return sameSettings && !c.session.Private && !q.plan.NeedsCallerScope
}

// claimReload reports whether this caller is to have the entry that it was served reloaded. One caller is, if the
// entry is stale, or near its end and in demand.
func (l *lookup) claimReload(e *entry) bool {
	if l.outcome != usage.StaleHit {
		if l.now < e.refreshAt || !l.reloadable || l.hints.background {
			return false
		}
		if e.cost < slowQuery && e.lateHits.Add(1) < 2 {
			return false
		}
	}
	next := e.nextReload.Load()
	return int64(l.now) >= next && e.nextReload.CompareAndSwap(next, math.MaxInt64)
}

// reloadHints make a read replace the entry, unless another process has just done so.
func (l *lookup) reloadHints(e *entry) Hints {
	h := &l.hints
	// An entry's age is known only roughly in other processes, so its successor must be clearly younger.
	newerThan := e.filledAt + (e.refreshAt-e.filledAt)/2
	if l.outcome == usage.StaleHit || newerThan <= 0 {
		newerThan = 1 // Any valid entry will do.
	}
	return Hints{TTL: h.TTL, Stale: h.Stale, MaxRows: h.MaxRows, Scope: h.Scope, background: true, newerThan: newerThan}
}

// reloadQuery has the query take the read flow again, on a worker's connection. If that would bypass the cache it is
// not sent, and an error is left for the next caller to meet.
func (e *Engine) reloadQuery(ctx context.Context, q *call, l *lookup, old *entry) {
	again := call{
		Request:    Request{Text: q.Text, Args: appendCopies(nil, q.Args)},
		hints:      l.reloadHints(old),
		asPrepared: q.asPrepared,
	}
	e.reload(ctx, old, func(ctx context.Context, w *reloadWorker) {
		c := w.connect(ctx, e)
		if c == nil {
			return
		}
		load := func(limit Limit, closed func(error)) (Loaded, error) {
			loaded, err := c.transport.Load(ctx, again.Text, again.Args, again.asPrepared, limit)
			if err == nil {
				closed(loaded.Err)
			}
			return loaded, err
		}
		again.now = clock.Now()
		_, _, err := c.readReplanning(ctx, &again, load)
		if err != nil || !c.IsValid() || c.session == nil {
			w.disconnect()
		}
	})
}

// reload queues a job that is to replace the entry. The job's context has the caller's values, which hooks and build
// functions may go by.
func (e *Engine) reload(caller context.Context, old *entry, job func(context.Context, *reloadWorker)) {
	allowAnother := func() { old.nextReload.Store(int64(clock.Now() + reloadRetry)) }
	queued := e.reloader.enqueue(func(stopped context.Context, w *reloadWorker) {
		defer allowAnother()
		defer func() {
			// No caller could recover this panic. One meets it again, once the entry is too old to serve.
			if cause := recover(); cause != nil {
				e.faults.Report("reload panic", "a build function panicked in the background", "panic", cause, "stack", string(debug.Stack()))
				w.disconnect()
			}
		}()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(caller), reloadTimeout)
		defer cancel()
		defer context.AfterFunc(stopped, cancel)()
		job(ctx, w)
	})
	if !queued {
		allowAnother()
	}
}

// A reloader runs the reloads of one engine. Its workers start with the first. It is no general pool, because each
// worker owns a connection: a reload must neither wait for the user's connections nor use them up.
type reloader struct {
	mu      sync.Mutex
	stopped bool
	jobs    chan func(context.Context, *reloadWorker)
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func (r *reloader) enqueue(job func(context.Context, *reloadWorker)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return false
	}
	if r.jobs == nil {
		ctx, cancel := context.WithCancel(context.Background())
		r.cancel = cancel
		r.jobs = make(chan func(context.Context, *reloadWorker), queuedReloads)
		for range reloadWorkers {
			r.workers.Go(func() { r.work(ctx) })
		}
	}
	select {
	case r.jobs <- job:
		return true
	default:
		return false
	}
}

func (r *reloader) work(ctx context.Context) {
	var w reloadWorker
	defer w.disconnect()
	for ctx.Err() == nil {
		select {
		case job := <-r.jobs:
			job(ctx, &w)
		case <-time.After(reloadIdle):
			w.disconnect()
		case <-ctx.Done():
		}
	}
}

// stop cancels the reloads under way, and waits for them.
func (r *reloader) stop() {
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	if r.cancel != nil {
		r.cancel()
		r.workers.Wait()
	}
}

// A reloadWorker keeps a connection from one reload to the next.
type reloadWorker struct{ conn *Conn }

// connect does what database/sql does to take a connection from its pool. It returns nil if there is none to be had.
func (w *reloadWorker) connect(ctx context.Context, e *Engine) *Conn {
	if w.conn != nil && w.conn.Reset(ctx) != nil {
		w.disconnect()
	}
	if w.conn == nil {
		w.conn, _ = e.Connect(ctx, e.config.Connector.NewTransport())
	}
	return w.conn
}

func (w *reloadWorker) disconnect() {
	if w.conn != nil {
		_ = w.conn.Close() // It has only read.
		w.conn = nil
	}
}
