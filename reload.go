package cachedsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"math"
	"math/big"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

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
	// pool is apart from the user's, which a reload must not wait for or use up.
	pool *sql.DB
}

// due reports whether the entry just served is to be reloaded: it is stale, or in demand and near its end.
func (s *search) due(e *entry) bool {
	if s.hints.background || s.outcome != StaleHit && (s.now < e.ripe || !s.reloadable || e.cost < worthALock && e.demand.Add(1) < 2) {
		return false
	}
	at := e.reloadAt.Load()
	return int64(s.now) >= at && e.reloadAt.CompareAndSwap(at, math.MaxInt64)
}

// reload runs load under hints that make it replace the entry, unless another process has just done so.
func (s *search) reload(caller context.Context, e *entry, load func(context.Context)) {
	c, r := s.db.cache, &s.db.cache.reloader
	h := hints{ttl: s.hints.ttl, stale: s.hints.stale, maxRows: s.hints.maxRows, scope: s.hints.scope, background: true}
	// An entry's age is known only roughly in other processes, so a successor must be clearly younger.
	if h.refresh = e.born + (e.ripe-e.born)/2; s.outcome == StaleHit {
		h.refresh = 1
	}
	// Hooks and fragments may go by the caller's values.
	values := context.WithValue(context.WithoutCancel(caller), hintsKey{}, &h)
	retry := func() { e.reloadAt.Store(int64(invalidate.Now() + reloadAgain)) }

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	if r.jobs == nil {
		r.start(c)
	}
	select {
	case r.jobs <- func(life context.Context) {
		defer retry()
		defer func() {
			// No caller could recover this. One meets it again, once the entry is too old to serve.
			if cause := recover(); cause != nil {
				c.faults.Add(1)
				c.warn("reload panic", "a build function panicked in the background", "panic", cause, "stack", string(debug.Stack()))
			}
		}()
		ctx, cancel := context.WithTimeout(values, reloadLimit)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		load(ctx)
	}:
	default:
		retry()
	}
}

func (r *reloader) start(c *Cache) {
	life, end := context.WithCancel(context.Background())
	r.jobs, r.end = make(chan func(context.Context), queuedReloads), end
	// Hiding the Connector's Close keeps this pool from closing the cache.
	r.pool = sql.OpenDB(struct{ driver.Connector }{&Connector{c}})
	r.pool.SetConnMaxIdleTime(reloadLimit)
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

func (r *reloader) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	if r.jobs != nil {
		r.end()
		close(r.jobs)
		r.workers.Wait()
		_ = r.pool.Close() // It has only read.
	}
}

// reloadQuery has the call run again on a connection of the reloader's, where it takes the usual path.
func (c *conn) reloadQuery(ctx context.Context, q *call, e *entry) {
	r, text, prepared := &c.cache.reloader, q.text, q.stmt != nil
	args := make([]any, len(q.args))
	for i, arg := range q.args {
		args[i] = sql.Named(arg.Name, detach(reflect.ValueOf(arg.Value)))
	}
	q.reload(ctx, e, func(ctx context.Context) {
		// An error here is the next caller's to meet.
		if !prepared {
			_ = r.pool.QueryRowContext(ctx, text, args...).Scan()
		} else if s, err := r.pool.PrepareContext(ctx, text); err == nil {
			_, _ = s.QueryRowContext(ctx, args...).Scan(), s.Close()
		}
	})
}

// detach copies an argument out of the caller's memory. Those of cached queries have no maps and no cycles, and
// only a big.Int has something that can change in an unexported field.
func detach(v reflect.Value) any {
	if !v.IsValid() {
		return nil
	}
	return deepCopy(v).Interface()
}

func deepCopy(v reflect.Value) reflect.Value {
	switch kind := v.Kind(); {
	case kind == reflect.Interface && !v.IsNil():
		return deepCopy(v.Elem())
	case kind == reflect.Pointer && !v.IsNil():
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(deepCopy(v.Elem()))
		return copied
	case kind == reflect.Slice && !v.IsNil(), kind == reflect.Array:
		copied := reflect.New(v.Type()).Elem()
		if kind == reflect.Slice {
			copied.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		}
		for i := range v.Len() {
			copied.Index(i).Set(deepCopy(v.Index(i)))
		}
		return copied
	case kind == reflect.Struct:
		if n, ok := reflect.TypeAssert[big.Int](v); ok {
			return reflect.ValueOf(new(big.Int).Set(&n)).Elem()
		}
		copied := reflect.New(v.Type()).Elem()
		copied.Set(v)
		for _, field := range copied.Fields() {
			if field.CanSet() {
				field.Set(deepCopy(field))
			}
		}
		return copied
	}
	return v
}
