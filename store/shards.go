package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

var errNoNodes = errors.New("store: there are no nodes to spread keys over")

// Shards is a Store that spreads keys over nodes by rendezvous hashing, so adding or removing a node moves only
// that node's keys. A node that fails keeps its keys, and the cache goes on using the others.
type Shards struct {
	nodes map[string]Store
	// seeds has the hash of each of names, which are sorted.
	names []string
	seeds []uint64
}

// Shard returns a Store over the nodes. Their names decide where keys go, and so should be the same in every
// process. Without nodes, every call fails.
func Shard(nodes map[string]Store) *Shards {
	s := &Shards{nodes: maps.Clone(nodes), names: slices.Sorted(maps.Keys(nodes))}
	for _, name := range s.names {
		s.seeds = append(s.seeds, xxhash.Sum64String(name))
	}
	return s
}

// Nodes returns the nodes by name.
func (s *Shards) Nodes() map[string]Store { return maps.Clone(s.nodes) }

// NodeOf returns the name of the node that has the key.
func (s *Shards) NodeOf(key string) (name string) {
	hash := xxhash.Sum64String(key)
	var highest uint64
	for i, seed := range s.seeds {
		// Multiplying lets every bit of both hashes decide the order.
		score := (hash ^ seed) * 0x9e3779b97f4a7c15
		if score >= highest {
			name = s.names[i]
			highest = score
		}
	}
	return name
}

// Get implements [Store].
func (s *Shards) Get(ctx context.Context, key string) ([]byte, error) {
	if len(s.nodes) == 0 {
		return nil, errNoNodes
	}
	return s.nodes[s.NodeOf(key)].Get(ctx, key)
}

// Set implements [Store].
func (s *Shards) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if len(s.nodes) == 0 {
		return errNoNodes
	}
	return s.nodes[s.NodeOf(key)].Set(ctx, key, value, ttl)
}

// Add implements [Store].
func (s *Shards) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	if len(s.nodes) == 0 {
		return false, errNoNodes
	}
	return s.nodes[s.NodeOf(key)].Add(ctx, key, value, ttl)
}

// Delete implements [Store].
func (s *Shards) Delete(ctx context.Context, key string) error {
	if len(s.nodes) == 0 {
		return errNoNodes
	}
	return s.nodes[s.NodeOf(key)].Delete(ctx, key)
}
