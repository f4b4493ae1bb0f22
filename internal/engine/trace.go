package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/invalidate"
)

// mostTraceTags bounds a fragment's tags. Past it the fragment is not stored.
const mostTraceTags = 16 * invalidate.MaxTags

// A trace collects the tags of all that a fragment is built from, perhaps on several goroutines. It travels in the
// context of the build function. A nil trace ignores everything.
type trace struct {
	origin origin
	// outer is the trace of the fragment that this one is being built for. It is told all that this one is.
	outer *trace

	mu   sync.Mutex
	tags []invalidate.Tag
	// uncacheable is set once the fragment rests on something that could change with no tag to say so.
	uncacheable bool
	// finished is set once the build function has returned, and cleanups are then run.
	finished bool
	cleanups []func()
}

// An origin says whose result an entry is.
type origin struct {
	db              *database
	identity, scope string
}

func (l *lookup) origin() origin { return origin{l.db, l.key.identity, l.hints.Scope} }

// startTrace returns the context in which to build the lookup's fragment, which has the given tags of its own.
func (l *lookup) startTrace(ctx context.Context, own ...invalidate.Tag) (context.Context, *trace) {
	hints := l.hints
	hints.trace = &trace{origin: l.origin(), outer: l.hints.trace, tags: own}
	hints.Stale = 0     // A stale result would keep the fragment from being stored.
	hints.newerThan = 0 // Reloading a fragment is no reason to reload its parts.
	return WithHints(ctx, hints), hints.trace
}

// markUncacheable keeps the fragment from being stored.
func (t *trace) markUncacheable() {
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		t.uncacheable = true
		t.mu.Unlock()
	}
}

// add makes the fragment depend on a result that has the given origin and tags.
func (t *trace) add(from origin, tags []invalidate.Tag) {
	if t == nil {
		return
	}
	t.outer.add(from, tags)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tags = append(t.tags, tags...)
	if len(t.tags) > mostTraceTags {
		slices.Sort(t.tags)
		t.tags = slices.Compact(t.tags)
	}
	// What another role or schema gives must not be kept for all, unless a scope keeps it apart.
	if from.scope != "" {
		from.identity = t.origin.identity
	}
	if t.uncacheable || from != t.origin || len(t.tags) > mostTraceTags {
		t.uncacheable = true
		t.tags = nil
	}
}

// finish returns the fragment's tags, or nil if it must not be stored. It may be called again.
func (t *trace) finish() (tags []invalidate.Tag) {
	t.mu.Lock()
	if !t.uncacheable {
		tags = slices.Compact(slices.Sorted(slices.Values(t.tags)))
	}
	cleanups := t.cleanups
	t.cleanups = nil
	t.finished = true
	t.mu.Unlock()

	for _, cleanup := range cleanups {
		cleanup()
	}
	return tags
}

// traceUnstored makes the fragment that is being built depend on a query whose result the cache does not have.
func (c *Conn) traceUnstored(q *call) {
	trace := q.hints.trace
	if trace == nil {
		return
	}
	// An argument that has no key may read the clock.
	_, reason := c.engine.config.Keys.AppendArgs(nil, "", false, q.Args)
	if reason != bypass.None || !q.tagsComplete || q.plan.reason != bypass.None {
		trace.markUncacheable()
		return
	}
	trace.add(origin{c.session.db, q.statement.identity, q.hints.Scope}, q.plan.ReadTags(q.Args, &codec.Result{}))
}

// within reports whether t is the outer trace or is nested in it. Every trace is within nil.
func (t *trace) within(outer *trace) bool {
	for t != nil && t != outer {
		t = t.outer
	}
	return t == outer
}

// innermost picks, of two traces that have a claim on a statement, the one that passes its tags on to the other. If
// neither does, the second one's fragment is not stored.
func innermost(first, second *trace) *trace {
	if second.within(first) {
		return second
	}
	if !first.within(second) {
		second.markUncacheable()
	}
	return first
}

// preparedTraces has the traces under which statements have been prepared, until they finish. It goes by text, because
// database/sql prepares a statement again on each connection, with nothing else to show that it is the same one. A
// trace may therefore be given another caller's statement, which only makes its fragment depend on more.
type preparedTraces struct {
	// count spares most calls the mutex.
	count  atomic.Int32
	mu     sync.Mutex
	byText map[string][]*trace
}

func (all *preparedTraces) add(text string, t *trace) {
	if t == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished || slices.Contains(all.byText[text], t) {
		return
	}
	if all.byText == nil {
		all.byText = map[string][]*trace{}
	}
	all.byText[text] = append(all.byText[text], t)
	all.count.Add(1)
	t.cleanups = append(t.cleanups, func() { all.remove(text, t) })
}

func (all *preparedTraces) remove(text string, t *trace) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.count.Add(-1)
	all.byText[text] = slices.DeleteFunc(all.byText[text], func(other *trace) bool { return other == t })
	if len(all.byText[text]) == 0 {
		delete(all.byText, text)
	}
}

// find returns the trace that has prepared the text, of those within the given one, or else the given one. If several
// have, there is no telling whose the statement is, so none of their fragments is stored.
func (all *preparedTraces) find(text string, given *trace) *trace {
	if all.count.Load() == 0 {
		return given
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	traces := slices.DeleteFunc(slices.Clone(all.byText[text]), func(t *trace) bool { return t == given || !t.within(given) })
	if len(traces) == 1 {
		return traces[0]
	}
	for _, t := range traces {
		t.markUncacheable()
	}
	return given
}
