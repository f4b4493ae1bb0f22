// Package poll notices outside writes and DDL, which bypass the driver, from the server's statistics and catalog.
//
// A relation's fingerprint is a hash of what the server shows of it. Each process lists the relations that it relies
// on in a registry (registry.go). One process at a time, the leader, reads their fingerprints and compares them with
// those in the registry (cycle.go). A change that no write in the log accounts for is invalidated, and only then is
// the new fingerprint stored, so a process that takes over misses nothing.
//
// A relation's first fingerprint is its baseline. No change before the baseline can be noticed.
package poll

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// period is how often the fingerprints of rows are read, and definitionPeriod how often those of definitions are.
	period           = time.Second
	definitionPeriod = 4*period - period/2
	// leaderTerm is how long a leader that has gone quiet keeps others from taking over.
	leaderTerm = 2*period - period/4
	// slack keeps a relation in the registry until its process has had time to ask for longer.
	slack = 3 * period
	// allRowsLag bounds the lag allowed in the statistics of a write to all tables. For that long such a write hides
	// outside writes to every table, while mistaking it for one only invalidates again what it has just invalidated.
	allRowsLag = 1500 * time.Millisecond
	// baselineWait is the longest that a query waits for its tables' baselines.
	baselineWait = time.Second
	// cycleLimit bounds one cycle, and resignLimit the call that gives up the lead.
	cycleLimit, resignLimit = 10 * time.Second, 100 * time.Millisecond
	// maxRelations bounds a registry. Relations past it are not watched.
	maxRelations = 4096
)

// Config says what a Poller watches.
type Config struct {
	// Redis holds the registry under Key. If it is nil, the registry is in the process.
	Redis redis.Scripter
	Key   string
	// Database is the first part of each table's tag.
	Database string
	Tracker  *invalidate.Tracker
	// Fingerprinter reads the fingerprints.
	Fingerprinter dialect.Fingerprinter
	// OnError is called with the error of each cycle that could not be finished.
	OnError func(error)
}

// A Poller is one handle's share in polling. It is safe for concurrent use. A nil one does nothing.
type Poller struct {
	config   Config
	registry registry
	stop     context.CancelFunc
	running  sync.WaitGroup
	// wakeup asks the goroutine for baselines now, rather than at the next tick.
	wakeup chan struct{}
	// neededUntil is the time up to which this process has a use for polling.
	neededUntil clock.Deadline

	mu sync.Mutex
	// relations has those that this process relies on, by their tags' TableID.
	relations map[invalidate.Tag]*relation
	// nextCycle is closed at the end of the first cycle that has not begun yet, or when the Poller stops.
	nextCycle chan struct{}

	// The remaining fields belong to the goroutine.
	registryID string
	leading    bool
	// standByUntil leaves the lead to other processes for a while after this one has failed as the leader.
	standByUntil clock.Instant
	// definitionsAt and generation are the time and the catalog's generation when it last polled definitions.
	definitionsAt clock.Instant
	generation    uint64
}

// A relation is a table or view that this process relies on. The poller's mutex guards it.
type relation struct {
	name catalog.Name
	// neededUntil is how long it must be watched, and listedUntil how long the registry has been asked to keep it.
	neededUntil, listedUntil clock.Instant
	// baselineAt is when it was first known to have a fingerprint in the registry, or zero.
	baselineAt clock.Instant
	// hasEarlyEntries says that an entry may be older than the baseline, and must be invalidated when that is taken.
	hasEarlyEntries bool
	// baselineFailed says that an attempt to take the baseline has failed, so queries no longer wait for it.
	baselineFailed bool
}

// New starts a Poller. It sends nothing until it is given something to watch.
func New(c Config) *Poller {
	p := &Poller{
		config: c, registry: localRegistry{}, relations: map[invalidate.Tag]*relation{},
		wakeup: make(chan struct{}, 1), nextCycle: make(chan struct{}),
	}
	if c.Redis != nil {
		p.registry = &redisRegistry{client: c.Redis, key: c.Key, process: newToken()}
	}
	var lifetime context.Context
	lifetime, p.stop = context.WithCancel(context.Background())
	p.running.Go(func() { p.run(lifetime) })
	return p
}

// run is the Poller's goroutine.
func (p *Poller) run(lifetime context.Context) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-lifetime.Done():
			close(p.nextCycle) // Only this goroutine replaces the channel, so it needs no lock to read it.
			return
		case <-p.wakeup:
			p.cycle(lifetime, false)
		case <-ticker.C:
			p.cycle(lifetime, p.neededUntil.After(clock.Now()))
		}
	}
}

func (p *Poller) wake() {
	select {
	case p.wakeup <- struct{}{}:
	default:
	}
}

func (p *Poller) tag(name catalog.Name) invalidate.Tag {
	return invalidate.Table(p.config.Database, name.Schema, name.Name)
}

// Watch has the relations polled up to the given time, whenever any process polls. It reports whether some have no
// baseline yet, in which case the caller should call AwaitBaseline before it reads them.
func (p *Poller) Watch(names []catalog.Name, until clock.Instant) (mustWait bool) {
	if p == nil {
		return false
	}
	now := clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		id := p.tag(name).TableID()
		r := p.relations[id]
		if r == nil && len(p.relations) >= maxRelations {
			continue
		}
		// A relation that the registry may have dropped starts afresh.
		if r == nil || max(r.neededUntil, r.listedUntil-period) < now {
			r = &relation{name: name}
			p.relations[id] = r
		}
		r.neededUntil = max(r.neededUntil, until)
		if r.baselineAt == 0 && !r.baselineFailed {
			mustWait = true
			p.wake()
		}
	}
	return mustWait
}

// AwaitBaseline waits briefly until the relations watched so far have baselines. If they get them only later, their
// entries are invalidated then.
func (p *Poller) AwaitBaseline(ctx context.Context) {
	p.mu.Lock()
	done := p.nextCycle
	p.mu.Unlock()
	p.wake()
	clock.Wait(ctx, done, clock.Now()+baselineWait)
}

// Extend says that an entry with these tags may be used until the given time, so its tables must be polled that long.
func (p *Poller) Extend(tags []invalidate.Tag, until clock.Instant) {
	if p == nil {
		return
	}
	p.neededUntil.Extend(until, 0)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, tag := range tags {
		if r := p.relations[tag.TableID()]; r != nil {
			r.neededUntil = max(r.neededUntil, until)
			r.hasEarlyEntries = r.hasEarlyEntries || r.baselineAt == 0
		}
	}
}

// NoteWrite has one more poll follow a write, whose plan may rest on definitions that have changed.
func (p *Poller) NoteWrite() {
	if p != nil {
		p.neededUntil.Extend(clock.Now()+period, period/8)
	}
}

// WatchedSince returns the time from which outside writes to all of the tables are noticed.
func (p *Poller) WatchedSince(tables []invalidate.Tag) (since clock.Instant) {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, table := range tables {
		if r := p.relations[table.TableID()]; r != nil {
			since = max(since, r.baselineAt)
		}
	}
	return since
}

// Close leaves the polling to other processes, which may still use this one's shared entries.
func (p *Poller) Close() {
	if p == nil {
		return
	}
	p.stop()
	p.running.Wait()
	if edits, _ := p.pending(); len(edits) > 0 || p.leading {
		p.resign(edits)
	}
}

// resign gives up the lead, and makes the edits in the same call.
func (p *Poller) resign(edits []edit) {
	p.leading = false
	if _, reachable := p.config.Tracker.LogTime(); reachable {
		ctx, cancel := context.WithTimeout(context.Background(), resignLimit)
		defer cancel()
		_, _ = p.registry.update(ctx, -leaderTerm, edits) // If this fails, the term runs out by itself.
	}
}
