// Package poll notices writes and DDL that went round the driver, from the server's statistics and catalog.
//
// Each process posts the relations that it relies on to a board. One process at a time reads their marks and
// compares them with those on the board. A change that no write in the log accounts for is invalidated, and only
// then is the new mark posted, so a process that takes over misses nothing.
package poll

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// period paces the marks of rows, and definitionPeriod those of definitions.
	period           = time.Second
	definitionPeriod = 4*period - period/2
	// turn is how long a poller that has gone quiet keeps others from taking over.
	turn = 2*period - period/4
	// slack keeps a relation on the board until its process has had time to ask for longer.
	slack = 3 * period
	// wideLag bounds the lag allowed for a write that reaches all tables. For as long it hides outside writes to
	// every one of them, while mistaking it only voids again a table that it has just voided.
	wideLag = 1500 * time.Millisecond
	// markWait is the longest that a query waits for its tables' first marks.
	markWait = time.Second
	// roundLimit and partingLimit bound a round and the last visit to the board.
	roundLimit, partingLimit = 10 * time.Second, 100 * time.Millisecond
	// mostRelations bounds a board. Relations past it are not watched.
	mostRelations = 4096
)

// Config says what a Poller watches.
type Config struct {
	// Redis holds the board under Key. If it is nil, the board is in the process.
	Redis redis.Scripter
	Key   string
	// Database is the first part of each table's tag.
	Database string
	Tracker  *invalidate.Tracker
	Marker   dialect.Marker
	// Failed hears of each round that could not be finished.
	Failed func(error)
}

// A Poller is one handle's share in polling. It is safe for concurrent use. A nil one does nothing.
type Poller struct {
	Config
	board board
	end   context.CancelFunc
	// hurry asks for first marks now, and stopped is closed when the goroutine is over.
	hurry, stopped chan struct{}
	// active is the Instant up to which this process has a use for polling.
	active atomic.Int64

	mu sync.Mutex
	// relations has them by the stem of their tags.
	relations map[invalidate.Tag]*relation
	// next is closed at the end of the first round that has not begun yet.
	next chan struct{}

	// The rest belongs to the goroutine. After a poll has failed it leaves the turn to others up to restUntil.
	// defined and generation are as of its last poll of definitions.
	boardID    string
	polling    bool
	restUntil  clock.Instant
	defined    clock.Instant
	generation uint64
}

// A relation is one that this process relies on.
type relation struct {
	name catalog.Name
	// needed is how long it must be watched, and posted how long the board has been asked to keep it.
	needed, posted clock.Instant
	// marked is when it was first known to have a mark on the board, or zero.
	marked clock.Instant
	// early says that an entry may be older than that mark, and failed that waiting for one has been in vain.
	early, failed bool
}

// New starts a Poller. It sends nothing until it is given something to watch.
func New(c Config) *Poller {
	p := &Poller{
		Config: c, board: localBoard{}, relations: map[invalidate.Tag]*relation{},
		hurry: make(chan struct{}, 1), stopped: make(chan struct{}), next: make(chan struct{}),
	}
	if c.Redis != nil {
		p.board = &redisBoard{c.Redis, c.Key, token()}
	}
	var life context.Context
	life, p.end = context.WithCancel(context.Background())
	go p.run(life)
	return p
}

func (p *Poller) tag(name catalog.Name) invalidate.Tag {
	return invalidate.Table(p.Database, name.Schema, name.Name)
}

// Watch has the relations polled up to the given time, whenever the fleet polls. It reports whether some have no
// mark yet, and the caller should AwaitBaseline that before it reads them.
func (p *Poller) Watch(names []catalog.Name, until clock.Instant) (unmarked bool) {
	if p == nil {
		return false
	}
	now := clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		stem := p.tag(name).TableID()
		r := p.relations[stem]
		if r == nil && len(p.relations) >= mostRelations {
			continue
		}
		if r == nil || max(r.needed, r.posted-period) < now {
			r = &relation{name: name}
			p.relations[stem] = r
		}
		r.needed = max(r.needed, until)
		unmarked = unmarked || r.marked == 0 && !r.failed
	}
	if unmarked {
		p.wake()
	}
	return unmarked
}

func (p *Poller) wake() {
	select {
	case p.hurry <- struct{}{}:
	default:
	}
}

// AwaitBaseline waits briefly until the relations watched so far have marks. If they get them only later, their entries
// are invalidated then.
func (p *Poller) AwaitBaseline(ctx context.Context) {
	p.mu.Lock()
	done := p.next
	p.wake()
	p.mu.Unlock()
	select {
	case <-done:
	case <-p.stopped:
	case <-time.After(markWait):
	case <-ctx.Done():
	}
}

// Extend says that an entry with these tags may be used until the given time.
func (p *Poller) Extend(tags []invalidate.Tag, until clock.Instant) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active.Store(max(p.active.Load(), int64(until)))
	for _, tag := range tags {
		if r := p.relations[tag.TableID()]; r != nil {
			r.needed, r.early = max(r.needed, until), r.early || r.marked == 0
		}
	}
}

// NoteWrite has one more poll follow a write, whose plan may rest on definitions that have changed.
func (p *Poller) NoteWrite() {
	if p == nil {
		return
	}
	// Rounding up keeps most calls from writing.
	if until, old := int64(clock.Now()+period), p.active.Load(); until > old {
		p.active.CompareAndSwap(old, until+int64(period/8))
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
			since = max(since, r.marked)
		}
	}
	return since
}

func (p *Poller) run(life context.Context) {
	defer close(p.stopped)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-life.Done():
			return
		case <-p.hurry:
			p.round(life, false)
		case <-ticker.C:
			p.round(life, int64(clock.Now()) < p.active.Load())
		}
	}
}

// Close leaves the board to other processes, which may still use this one's shared entries.
func (p *Poller) Close() {
	if p == nil {
		return
	}
	p.end()
	<-p.stopped
	if edits, _, _ := p.gather(); len(edits) > 0 || p.polling {
		p.resign(edits)
	}
}

func (p *Poller) resign(edits []edit) {
	p.polling = false
	if _, reachable := p.Tracker.LogTime(); reachable {
		ctx, cancel := context.WithTimeout(context.Background(), partingLimit)
		defer cancel()
		_, _ = p.board.visit(ctx, -turn, edits) // The turn runs out anyway.
	}
}
