// Package store has the stores that keep cache entries outside the process. Give one to cachedsql as
// Options.Store or Options.Gutter. Package memcached has a store for that server.
package store

import (
	"context"
	"time"
)

// Store is a shared key-value store. Readers validate each value for themselves, so a Store may lose a value or
// bring back an old one. It is safe for concurrent use. Package storetest checks an implementation.
type Store interface {
	// Get returns nil and no error for a miss. The caller must not change the bytes.
	Get(ctx context.Context, key string) ([]byte, error)
	// Set stores value for about ttl, and does not keep the slice. A ttl that is not positive is an error:
	// every key expires.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration) error
	// Add is Set only if the key is absent, and reports whether it was. After a lost reply it may report
	// false for a value that it did store.
	Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error)
	// Delete removes the key if it is there.
	Delete(ctx context.Context, key string) error
}

// A Batcher is a Store that can get several keys in one round trip. Reads that wait for it then share one.
type Batcher interface {
	Store
	// GetMany returns what Get would for each key.
	GetMany(ctx context.Context, keys []string) ([][]byte, error)
}
