// Package engine is the cache itself. It decides which queries may be cached, finds and stores their results, and
// has writes invalidate them. It reaches the inner driver only through a [Transport].
//
// Start with read.go and write.go, which each hold one flow from top to bottom. The other files serve those two:
//
//	a connection   conn.go, session.go, prepared.go, execution.go, lasthit.go
//	a statement    call.go, hints.go, statement.go, analyze.go
//	an entry       lookup.go, entry.go, flight.go, shared.go, reload.go, verify.go
//	a fragment     fetch.go, trace.go
//	a database     database.go, sharedlog.go, catalog.go, ownconn.go, poller.go, replica.go
//	by hand        manual.go, status.go, explain.go
package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/resultset"
	"github.com/cachedsql/cachedsql/internal/tier"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/store"
)

// These errors are documented where the root package exports them.
var (
	ErrClosed            = errors.New("cachedsql: the cache is closed")
	ErrSessionUnreadable = errors.New("the session could not be read")
)

// Mode says which queries are cached.
type Mode string

// The modes, as the root package documents them.
const (
	ModeAuto   Mode = "auto"
	ModeHinted Mode = "hinted"
	ModeOff    Mode = "off"
	ModeShadow Mode = "shadow"
)

// Config is all that an Engine is given. The fields without comments are the user's options of the same names.
type Config struct {
	Dialect   dialect.Dialect
	Connector Connector
	Keys      Keys
	Faults    *fault.Log
	// DriverIdentity stands for the inner driver's options. It is empty if those are not known, and the connector may
	// then have hooks that make each connection different.
	DriverIdentity string
	// OpenRedis is called on first use, and returns nil if there is no Redis. The Engine closes the client only if
	// RedisURL is set, since it is otherwise the user's.
	OpenRedis func() redis.UniversalClient
	// Permits says whether a query that names and reads these relations may be cached.
	Permits func(named, read []catalog.Name) bool

	RedisURL, Prefix, Identity  string
	Store, Gutter               store.Store
	Mode                        Mode
	TTL                         time.Duration
	MaxResultBytes, MemoryBytes int64
	Guest, NoPolling            bool
	Verify                      float64
	Observe                     func(context.Context, Event)
}

// Keys names entries.
type Keys interface {
	// AppendArgs appends an exact form of all that tells one run of a query from another, or says why there is none.
	AppendArgs(key []byte, scope string, prepared bool, args []driver.NamedValue) ([]byte, bypass.Reason)
	// Fragment returns what stands for the arguments of a fragment.
	Fragment(scope, name string) []byte
	// Shared names an entry in the shared tier, for one epoch of the log.
	Shared(epoch uint64, identity, query string, args []byte) string
}

// An Engine is the cache behind one sql.DB. It is safe for concurrent use.
type Engine struct {
	config Config
	traits dialect.Traits
	faults *fault.Log

	// These are made for the first user, under mu. All but statements may stay nil.
	redis      redis.UniversalClient
	statements *tier.Memory[*statement]
	memory     *tier.Memory[*entry]
	shared     *tier.Shared

	databases      databases
	flights        flights
	columns        resultset.ColumnPool
	reloader       reloader
	preparedTraces preparedTraces
	shapes         usage.Shapes
	writeWait      atomic.Int64
	// firstDial is held by the connection that is finding out what the session of a new one is.
	firstDial chan struct{}

	mu sync.Mutex
	// users counts the connections and calls that need the engine. It is freed once it is closed and has none.
	users  int
	closed bool
}

// New returns an Engine for the caller to close. It dials nothing and starts nothing.
func New(config Config) *Engine {
	return &Engine{config: config, traits: config.Dialect.Traits(), faults: config.Faults, firstDial: make(chan struct{}, 1)}
}

// hooked reports whether new connections may differ from each other, so that each must be dialled to know its state.
func (e *Engine) hooked() bool { return e.config.DriverIdentity == "" }

// identity stands for the connector in every key.
func (e *Engine) identity() string { return e.config.DriverIdentity + "\x00" + e.config.Identity }

// retain counts a user, who must call release.
func (e *Engine) retain() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	e.users++
	if e.statements == nil {
		e.start()
	}
	return nil
}

func (e *Engine) start() {
	e.statements = tier.NewMemory(statementBytes, (*statement).size, (*statement).lifetime)
	if e.config.MemoryBytes > 0 {
		e.memory = tier.NewMemory(e.config.MemoryBytes, (*entry).size, (*entry).lifetime)
	}
	if !e.traits.Embedded {
		e.redis = e.config.OpenRedis()
	}
	// Entries are shared only if other processes can have the same identity.
	identified := !e.hooked() || e.config.Identity != ""
	if e.redis != nil && identified {
		entries := e.config.Store
		if entries == nil {
			entries = store.Redis(e.redis)
		}
		e.shared = tier.NewShared(entries, e.config.Gutter, e.logStoreChange)
	}
}

// release frees the engine if it has been closed and the caller was its last user.
func (e *Engine) release() error {
	e.mu.Lock()
	e.users--
	last := e.closed && e.users == 0
	e.mu.Unlock()
	if !last {
		return nil
	}

	if e.statements != nil {
		e.statements.Close()
	}
	if e.memory != nil {
		e.memory.Close()
	}
	// Entries that are still queued for the shared tier need their tracker, and the trackers need Redis.
	if e.shared != nil {
		e.shared.Close()
	}
	e.databases.setBaseline(nil)
	var err error
	if e.redis != nil && e.config.RedisURL != "" {
		err = e.redis.Close()
	}
	return errors.Join(err, e.config.Connector.Close())
}

// Close refuses new users and stops the reloads. Connections that are still in use keep invalidating, and the last of
// them to close frees the engine.
func (e *Engine) Close() error {
	e.mu.Lock()
	if e.closed {
		e.mu.Unlock()
		return nil
	}
	e.closed = true
	e.users++
	e.mu.Unlock()

	e.reloader.stop()
	return e.release()
}
