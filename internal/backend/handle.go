// Package backend keeps what a cache knows of each running database: its log, its catalog, its poller and, for a
// replica, its primary.
package backend

import (
	"context"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/invalidate"
)

var errClosed = errors.New("cachedsql: the database's handle is closed")

// A Handle has the databases that the connections of one sql.DB have met. The exported fields are set before use.
type Handle struct {
	Dialect  dialect.Dialect
	Traits   dialect.Traits
	Settings dialect.Settings
	Inner    driver.Connector
	// Identity stands for the inner driver's options in every key.
	Identity string
	// Uniform says that all new connections are alike, so that one need not be dialled to know its state.
	Uniform bool
	// Redis is nil if the log runs in the process. RedisURL is empty for a client that the user gave.
	Redis            redis.UniversalClient
	RedisURL, Prefix string
	Guest, NoPolling bool
	Faults           *fault.Log

	mu        sync.Mutex
	databases map[string]*Database
	// baseline is the session of a new connection.
	baseline *Session
}

// LogKey names the log in Redis.
func LogKey(prefix string) string { return prefix + ":log" }

// Link attaches the dialect to a connection just dialled.
func (h *Handle) Link(inner driver.Conn) dialect.Link { return h.Dialect.Link(inner, h.Settings) }

// Baseline returns the session of a new connection, if that is known, for the caller to leave its database.
func (h *Handle) Baseline() *Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.baseline != nil {
		h.baseline.DB.users++
	}
	return h.baseline
}

// SetBaseline also keeps the database's tracker going while the pool has no connection. With nil it lets go.
func (h *Handle) SetBaseline(s *Session) {
	h.mu.Lock()
	old := h.baseline
	if h.baseline = s; s != nil {
		s.DB.users++
	}
	h.mu.Unlock()
	if old != nil {
		old.DB.Leave()
	}
}

func (h *Handle) joined() []*Database {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(h.databases)), func(db *Database) bool { return db.realm == nil })
}

// LogFaults counts the faults of the trackers in use. Those of the others have been added to Faults.
func (h *Handle) LogFaults() (n uint64) {
	for _, db := range h.joined() {
		n += db.Tracker.Faults()
	}
	return n
}

// VoidAll drops every result and the catalog of the session's database. If each connection has a database of its
// own, it does so for all.
func (h *Handle) VoidAll(ctx context.Context, s *Session) error {
	all := []*Database{s.DB}
	if s.Private {
		all = h.joined()
	}
	for _, db := range all {
		if err := db.Tracker.Void(ctx, invalidate.Change{Reach: invalidate.Schema}); err != nil {
			return err
		}
	}
	return nil
}
