// Package compressed compresses a store's large values with S2. That saves memory in the store and time on a
// network, but costs time when the store is on the same machine.
package compressed

import (
	"context"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// marker starts a compressed value. msgpack never uses it, so a reader without this package has a miss.
	marker = 0xc1
	// minSize is the size below which a value takes so few packets that there is little to gain.
	minSize = 4 << 10
	// maxSize bounds what a damaged value can make a reader allocate.
	maxSize = 64 << 20
)

// Store returns s with its large values compressed. It also reads the values that were stored without it.
func Store(s store.Store) store.Store {
	if batcher, ok := s.(store.Batcher); ok {
		return batching{compressing{s}, batcher}
	}
	shards, ok := s.(*store.Shards)
	if !ok {
		return compressing{s}
	}
	// Each node is wrapped separately, because the cache has a circuit breaker for each node that it can see.
	nodes := shards.Nodes()
	for name, node := range nodes {
		nodes[name] = Store(node)
	}
	return store.Shard(nodes)
}

type compressing struct{ store.Store }

func (c compressing) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := c.Store.Get(ctx, key)
	return decompress(value), err
}

type batching struct {
	compressing
	batcher store.Batcher
}

func (b batching) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	values, err := b.batcher.GetMany(ctx, keys)
	for i, value := range values {
		values[i] = decompress(value)
	}
	return values, err
}

func (c compressing) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return c.Store.Set(ctx, key, compress(value), ttl)
}

func (c compressing) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	return c.Store.Add(ctx, key, compress(value), ttl)
}

func marked(value []byte) bool { return len(value) > 0 && value[0] == marker }

// compress leaves a value as it is unless that saves an eighth, or it could be taken for a compressed one.
func compress(value []byte) []byte {
	tooSmall := len(value) < minSize && !marked(value)
	if tooSmall || len(value) > maxSize {
		return value
	}
	packed := make([]byte, 1+s2.MaxEncodedLen(len(value)))
	packed[0] = marker
	size := 1 + len(s2.Encode(packed[1:], value))
	if size <= len(value)/8*7 || marked(value) {
		return packed[:size]
	}
	return value
}

// decompress returns nil, a miss, for a damaged value.
func decompress(stored []byte) []byte {
	if !marked(stored) {
		return stored
	}
	block := stored[1:]
	if size, err := s2.DecodedLen(block); err != nil || size > maxSize {
		return nil
	}
	value, err := s2.Decode(nil, block)
	if err != nil {
		return nil
	}
	return value
}
