// Package tier holds cache entries: Memory in the process, and Shared in a store outside it.
package tier

import (
	"context"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/store"
)

// gutterTTL keeps a gutter small: it needs room only for what is in demand.
const gutterTTL = 10 * time.Second

// Shared is a store with a Guard for each node, so that one node's failure leaves the others in use. The keys of
// a node that is down go to the gutter, if there is one. It is safe for concurrent use.
type Shared struct {
	// main and gutter find the Guard for a key. The gutter is a small spare store, and is nil if there is none.
	main, gutter func(key string) *Guard
	guards       []*Guard
}

// NewShared guards entries and gutter, which may be nil, until Close. It calls onChange as [NewGuard] does, from
// one goroutine for each node.
func NewShared(entries, gutter store.Store, onChange func(node string, err error)) *Shared {
	s := &Shared{}
	s.main = s.guard("store", entries, onChange)
	if gutter != nil {
		s.gutter = s.guard("gutter", gutter, onChange)
	}
	return s
}

// guard makes a Guard for each node, however deeply shards are nested. It returns a function that finds
// the Guard of a key's node.
func (s *Shared) guard(name string, node store.Store, onChange func(string, error)) func(string) *Guard {
	shards, ok := node.(*store.Shards)
	if !ok || len(shards.Nodes()) == 0 {
		g := NewGuard(node, func(err error) { onChange(name, err) })
		s.guards = append(s.guards, g)
		return func(string) *Guard { return g }
	}
	parts := map[string]func(string) *Guard{}
	for part, node := range shards.Nodes() {
		parts[part] = s.guard(name+" "+part, node, onChange)
	}
	return func(key string) *Guard { return parts[shards.NodeOf(key)](key) }
}

// route returns the Guard of the key's own node, or the gutter's while that node is down.
func (s *Shared) route(key string) (g *Guard, isGutter bool) {
	g = s.main(key)
	if s.gutter == nil || g.up() {
		return g, false
	}
	return s.gutter(key), true
}

// Get is [Guard.Get]. It also reports whether the key's own node went down during the call.
func (s *Shared) Get(ctx context.Context, key string) (value []byte, failed bool) {
	g, isGutter := s.route(key)
	wasUp := !isGutter && g.up()
	value = g.Get(ctx, key)
	return value, wasUp && !g.up()
}

// Lock takes the right to fill key for at most ttl, and returns the function that gives it up, or nil if someone
// else has it. Like Get, it also reports whether the key's own node went down during the call.
func (s *Shared) Lock(key string, ttl time.Duration) (unlock func(), failed bool) {
	g, isGutter := s.route(key)
	wasUp := !isGutter && g.up()
	lock := key + ":lock"
	if g.Lock(lock, ttl) {
		unlock = func() { g.Unlock(lock) }
	}
	return unlock, wasUp && !g.up()
}

// Put is [Guard.Put].
func (s *Shared) Put(key string, ttl time.Duration, encode func() ([]byte, error), done func()) {
	g, isGutter := s.route(key)
	if isGutter {
		ttl = min(ttl, gutterTTL)
	}
	g.Put(key, ttl, encode, done)
}

// Faults sums [Guard.Faults].
func (s *Shared) Faults() (n uint64) {
	for _, g := range s.guards {
		n += g.Faults()
	}
	return n
}

// Close closes the Guards, all at once since each may wait a moment.
func (s *Shared) Close() {
	var closing sync.WaitGroup
	for _, g := range s.guards {
		closing.Go(g.Close)
	}
	closing.Wait()
}
