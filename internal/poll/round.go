package poll

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

// errNoLog needs no report of its own: nothing is cached then, and the tracker has said why.
var errNoLog = errors.New("the log is out of reach")

// A state is a relation's last mark, with the times on the log's clock just before its parts were read.
type state struct {
	dialect.Mark
	RowsAt, DefinitionAt time.Duration
}

func (s *state) encode() string {
	b, _ := binary.Append(nil, binary.BigEndian, s) // Its size is fixed.
	return string(b)
}

func (s *state) decode(text string) bool {
	n, err := binary.Decode([]byte(text), binary.BigEndian, s)
	return err == nil && n == len(text)
}

// round gets first marks for the relations that lack them. With due set it also polls all, unless another
// process does.
func (p *Poller) round(life context.Context, due bool) {
	edits, fresh, done := p.gather()
	defer close(done)
	if !due {
		p.polling = p.polling && int64(clock.Now()) < p.active.Load()
		if !slices.ContainsFunc(fresh, func(r *relation) bool { return !r.failed }) {
			return
		}
	}
	ctx, cancel := context.WithTimeout(life, roundLimit)
	defer cancel()
	err := p.check(ctx, due, edits, fresh)
	if err == nil {
		err = p.settle(ctx, fresh)
	}
	if err == nil {
		return
	}
	for _, r := range fresh {
		p.change(func() { r.failed = true })
	}
	if p.polling {
		// This process may be the only one that is cut off from the database.
		p.resign(nil)
		p.restUntil = clock.Now() + turn
	}
	if life.Err() == nil && !errors.Is(err, errNoLog) {
		p.Failed(err)
	}
}

func (p *Poller) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// gather begins a round. It lists what the board must be told, and the relations without a mark.
func (p *Poller) gather() (edits []edit, fresh []*relation, done chan struct{}) {
	now := clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	done, p.next = p.next, make(chan struct{})
	for stem, r := range p.relations {
		if r.needed+slack < now {
			delete(p.relations, stem)
			continue
		}
		if r.marked == 0 {
			fresh = append(fresh, r)
		}
		if r.marked == 0 || r.posted < r.needed+slack {
			edits = append(edits, edit{name: r.name, life: r.needed + 2*slack - now})
		}
	}
	return edits, fresh, done
}

func (p *Poller) check(ctx context.Context, due bool, edits []edit, fresh []*relation) error {
	at, reachable := p.Tracker.LogTime()
	if !reachable {
		return errNoLog
	}
	list, err := p.post(ctx, due, edits)
	if err != nil {
		return err
	}
	var names []catalog.Name
	for _, r := range fresh {
		names = append(names, r.name)
	}
	now, generation := clock.Now(), p.Tracker.Generation()
	// After DDL through the driver, the sooner its marks are read, the less outside DDL it can hide.
	definitions := !list.polls || len(fresh) > 0 || now-p.defined >= definitionPeriod || generation != p.generation ||
		slices.Contains(slices.Collect(maps.Values(list.states)), "")
	if list.polls {
		names = slices.Collect(maps.Keys(list.states))
	}
	if len(names) == 0 {
		return nil
	}
	if edits, err = p.compare(ctx, names, list.states, at, definitions); err != nil {
		return err
	}
	if list.polls && definitions {
		p.defined, p.generation = now, generation
	}
	_, err = p.board.visit(ctx, 0, edits)
	return err
}

// post tells the board what this process needs.
func (p *Poller) post(ctx context.Context, due bool, edits []edit) (*listing, error) {
	var wanted time.Duration
	sent := clock.Now()
	if due && sent >= p.restUntil {
		wanted = turn
	}
	list, err := p.board.visit(ctx, wanted, edits)
	if err != nil {
		return nil, err
	}
	if due {
		p.polling = list.polls
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range edits {
		if r := p.relations[p.tag(e.name).TableID()]; r != nil {
			r.posted = sent + e.life
		}
	}
	if list.id != p.boardID {
		// The marks were lost with the board, and so is any change since they were read.
		for _, r := range p.relations {
			if r.marked != 0 {
				r.marked, r.early = 0, true
				p.wake()
			}
		}
	}
	p.boardID = list.id
	return list, nil
}

// compare reads the marks, invalidates for the changes that the log does not account for, and returns the edits
// that record the new marks.
func (p *Poller) compare(ctx context.Context, names []catalog.Name, states map[catalog.Name]string, at time.Duration, definitions bool) ([]edit, error) {
	marks, lag, err := p.Marker.Marks(ctx, names, definitions)
	if err != nil {
		return nil, err
	}
	// A write is opened before it shows, so the log now has any that the marks do.
	if !p.Tracker.CatchUp(ctx) {
		return nil, errNoLog
	}
	var change invalidate.Change
	edits := make([]edit, len(names))
	for i, name := range names {
		var old state
		known, next := old.decode(states[name]), state{marks[i], at, at}
		if !definitions {
			next.Definition, next.DefinitionAt = old.Definition, old.DefinitionAt
		}
		switch tag := p.tag(name); {
		case states[name] == "":
		case !known:
			change.Reach = invalidate.Schema // A state that cannot be read may hide any change.
		case next.Definition != old.Definition && !p.Tracker.SchemaChangedSince(old.DefinitionAt):
			change.Reach = invalidate.Schema
		case next.Rows != old.Rows && next.Commits != old.Commits &&
			!p.Tracker.WrittenSince(tag, old.RowsAt-lag, old.RowsAt-min(lag, wideLag)):
			change.Add(p.whole(tag))
		}
		edits[i] = edit{name: name, old: states[name], new: next.encode()}
	}
	return edits, p.void(ctx, change)
}

// settle records that the relations have marks, and drops the entries that came before them.
func (p *Poller) settle(ctx context.Context, fresh []*relation) error {
	var change invalidate.Change
	var early []*relation
	p.change(func() {
		for _, r := range fresh {
			if r.early {
				early = append(early, r)
				change.Add(p.whole(p.tag(r.name)))
			}
			r.marked, r.early, r.failed = clock.Now(), false, false
		}
	})
	err := p.void(ctx, change)
	if err != nil {
		for _, r := range early {
			p.change(func() { r.marked, r.early = 0, true })
		}
	}
	return err
}

func (p *Poller) whole(table invalidate.Tag) *invalidate.Change {
	tags := []invalidate.Tag{table}
	return &invalidate.Change{Reach: invalidate.Tagged, Tables: tags, Tags: tags, Generation: p.Tracker.Generation()}
}

// void returns once this process has seen the invalidation in the log.
func (p *Poller) void(ctx context.Context, change invalidate.Change) error {
	if change.Reach != invalidate.Nothing && (p.Tracker.Invalidate(ctx, change) != nil || !p.Tracker.CatchUp(ctx)) {
		return errNoLog
	}
	return nil
}
