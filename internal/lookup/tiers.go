// Package lookup finds an entry in memory or in the shared store, lets one caller make it after a miss, and stores
// it. Queries and fragments, the values of Fetch, take the same way.
package lookup

import (
	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/tier"
	"github.com/cachedsql/cachedsql/store"
)

// Config says where entries are kept.
type Config struct {
	// MemoryBytes is not positive if none are kept in the process.
	MemoryBytes int64
	// Store is nil if none are shared. BesideLog says that it is the server that has the log.
	Store, Gutter store.Store
	BesideLog     bool
	// SharedKey names an entry in the Store, for one epoch of the log.
	SharedKey func(epoch uint64, identity, query string, key []byte) string
	Faults    *fault.Log
}

// Tiers has the entries of one cache. It is safe for concurrent use.
type Tiers struct {
	config Config
	// Either may be nil.
	memory *tier.Memory[*Entry]
	shared *tier.Shared

	columns  codec.ColumnPool
	flights  flights
	reloader reloader
}

// New returns Tiers for the caller to close.
func New(c Config) *Tiers {
	t := &Tiers{config: c}
	if c.MemoryBytes > 0 {
		t.memory = tier.NewMemory(c.MemoryBytes, (*Entry).size, (*Entry).life)
	}
	if c.Store != nil {
		t.shared = tier.NewShared(c.Store, c.Gutter, t.storeChanged)
	}
	return t
}

func (t *Tiers) storeChanged(node string, err error) {
	if logger := t.config.Faults.Logger; err == nil {
		logger.Info("cachedsql: shared entries are within reach again", "node", node)
	} else {
		logger.Warn("cachedsql: cannot read shared entries, so misses go to the gutter or the database; check the store", "node", node, "error", err)
	}
}

// InMemory measures the in-process tier.
func (t *Tiers) InMemory() (entries int, bytes int64) {
	if t.memory == nil {
		return 0, 0
	}
	return t.memory.Len(), t.memory.Bytes()
}

// StoreFaults counts the failed and late calls to the shared store.
func (t *Tiers) StoreFaults() uint64 {
	if t.shared == nil {
		return 0
	}
	return t.shared.Faults()
}

// Close comes after StopReloads, once no search is under way.
func (t *Tiers) Close() {
	if t.memory != nil {
		t.memory.Close()
	}
	if t.shared != nil {
		t.shared.Close()
	}
}
