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

// A state is what the registry keeps for a relation: its last fingerprint, with the times on the log's clock just
// before the parts of that were read. Processes share it in its binary form, so its fields must not change.
type state struct {
	dialect.Fingerprint
	RowsAt, DefinitionAt time.Duration
}

// cycle takes the baselines that are missing. If due is set it also polls every relation, unless another process is
// the leader.
func (p *Poller) cycle(lifetime context.Context, due bool) {
	// The channel is replaced first, so whoever holds the old one has had its relations added by now.
	p.mu.Lock()
	defer close(p.nextCycle)
	p.nextCycle = make(chan struct{})
	p.mu.Unlock()

	edits, added := p.pending()
	if !due {
		p.leading = p.leading && p.neededUntil.After(clock.Now())
		if !slices.ContainsFunc(added, func(r *relation) bool { return !r.baselineFailed }) {
			return
		}
	}
	ctx, cancel := context.WithTimeout(lifetime, cycleLimit)
	defer cancel()
	err := p.poll(ctx, due, edits, added)
	if err == nil {
		err = p.acceptBaselines(ctx, added)
	}
	if err == nil {
		return
	}
	p.modify(added, func(r *relation) { r.baselineFailed = true })
	if p.leading {
		// This process may be the only one that is cut off from the database.
		p.resign(nil)
		p.standByUntil = clock.Now() + leaderTerm
	}
	if lifetime.Err() == nil && !errors.Is(err, errNoLog) {
		p.config.OnError(err)
	}
}

// modify calls f for each of the relations, under the mutex.
func (p *Poller) modify(relations []*relation, f func(*relation)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range relations {
		f(r)
	}
}

// pending forgets the relations that are no longer needed. It returns the edits that keep the others in the
// registry, and the relations that have no baseline.
func (p *Poller) pending() (edits []edit, added []*relation) {
	now := clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.relations, func(_ invalidate.Tag, r *relation) bool { return r.neededUntil+slack < now })
	for _, r := range p.relations {
		if r.baselineAt == 0 {
			added = append(added, r)
		}
		if r.baselineAt == 0 || r.listedUntil < r.neededUntil+slack {
			edits = append(edits, edit{name: r.name, life: r.neededUntil + 2*slack - now})
		}
	}
	return edits, added
}

// poll reads, compares and stores fingerprints: all of them if this process is the leader, and otherwise those of
// the added relations.
func (p *Poller) poll(ctx context.Context, due bool, edits []edit, added []*relation) error {
	logTime, reachable := p.config.Tracker.LogTime()
	if !reachable {
		return errNoLog
	}
	list, err := p.register(ctx, due, edits)
	if err != nil {
		return err
	}
	var names []catalog.Name
	for _, r := range added {
		names = append(names, r.name)
	}
	if list.leader {
		names = slices.Collect(maps.Keys(list.states))
	}
	if len(names) == 0 {
		return nil
	}

	// Definitions cost more than rows, so they are read less often. A baseline needs them, though. And after DDL
	// through the driver, the sooner they are read, the less outside DDL it can hide.
	now := clock.Now()
	generation := p.config.Tracker.Generation()
	takesBaseline := len(added) > 0 || slices.Contains(slices.Collect(maps.Values(list.states)), "")
	withDefinitions := takesBaseline || now-p.definitionsAt >= definitionPeriod || generation != p.generation
	edits, err = p.compare(ctx, names, list.states, logTime, withDefinitions)
	if err != nil {
		return err
	}
	if list.leader && withDefinitions {
		p.definitionsAt, p.generation = now, generation
	}
	_, err = p.registry.update(ctx, 0, edits)
	return err
}

// register tells the registry what this process needs. If a poll is due, it also asks for the lead.
func (p *Poller) register(ctx context.Context, due bool, edits []edit) (*listing, error) {
	var term time.Duration
	sent := clock.Now()
	if due && sent >= p.standByUntil {
		term = leaderTerm
	}
	list, err := p.registry.update(ctx, term, edits)
	if err != nil {
		return nil, err
	}
	if due {
		p.leading = list.leader
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range edits {
		if r := p.relations[p.tag(e.name).TableID()]; r != nil {
			r.listedUntil = sent + e.life
		}
	}
	if list.id != p.registryID {
		// The fingerprints were lost with the old registry, and so is any change since they were read.
		for _, r := range p.relations {
			if r.baselineAt != 0 {
				r.loseBaseline()
				p.wake()
			}
		}
	}
	p.registryID = list.id
	return list, nil
}

// loseBaseline has a new baseline taken, and the relation's entries invalidated then.
func (r *relation) loseBaseline() { r.baselineAt, r.hasEarlyEntries = 0, true }

// compare reads the fingerprints, and invalidates for the changes that the log does not account for. It returns the
// edits that store the new fingerprints.
func (p *Poller) compare(ctx context.Context, names []catalog.Name, states map[catalog.Name]string, logTime time.Duration, withDefinitions bool) ([]edit, error) {
	fingerprints, lag, err := p.config.Fingerprinter.Fingerprints(ctx, names, withDefinitions)
	if err != nil {
		return nil, err
	}
	// A write is opened before it becomes visible, so the log now has every write that the fingerprints show.
	tracker := p.config.Tracker
	if !tracker.CatchUp(ctx) {
		return nil, errNoLog
	}
	var change invalidate.Change
	edits := make([]edit, len(names))
	for i, name := range names {
		var old state
		size, err := binary.Decode([]byte(states[name]), binary.BigEndian, &old)
		current := state{fingerprints[i], logTime, logTime}
		if !withDefinitions {
			current.Definition, current.DefinitionAt = old.Definition, old.DefinitionAt
		}
		written := current.Rows != old.Rows && current.Commits != old.Commits
		switch {
		case states[name] == "": // This is the baseline.
		case err != nil || size != len(states[name]):
			change.Extent = invalidate.Schema // A state that cannot be read may hide any change.
		case current.Definition != old.Definition && !tracker.SchemaChangedSince(old.DefinitionAt):
			change.Extent = invalidate.Schema
		case written && !tracker.WrittenSince(p.tag(name), old.RowsAt-lag, old.RowsAt-min(lag, allRowsLag)):
			change.Add(p.wholeTable(name))
		}
		encoded, _ := binary.Append(nil, binary.BigEndian, current) // It cannot fail for a type of fixed size.
		edits[i] = edit{name: name, old: states[name], new: string(encoded)}
	}
	return edits, p.invalidate(ctx, change)
}

// acceptBaselines records that the relations have baselines, and invalidates the entries that came before them.
func (p *Poller) acceptBaselines(ctx context.Context, added []*relation) error {
	var change invalidate.Change
	var early []*relation
	p.modify(added, func(r *relation) {
		if r.hasEarlyEntries {
			early = append(early, r)
			change.Add(p.wholeTable(r.name))
		}
		r.baselineAt = clock.Now()
		r.hasEarlyEntries, r.baselineFailed = false, false
	})
	err := p.invalidate(ctx, change)
	if err != nil {
		p.modify(early, (*relation).loseBaseline)
	}
	return err
}

func (p *Poller) wholeTable(name catalog.Name) *invalidate.Change {
	tags := []invalidate.Tag{p.tag(name)}
	return &invalidate.Change{Extent: invalidate.Tagged, Tables: tags, Tags: tags, Generation: p.config.Tracker.Generation()}
}

// invalidate returns nil only once this process has seen the invalidation in the log.
func (p *Poller) invalidate(ctx context.Context, change invalidate.Change) error {
	if change.Extent == invalidate.Nothing {
		return nil
	}
	if err := p.config.Tracker.Invalidate(ctx, change); err != nil || !p.config.Tracker.CatchUp(ctx) {
		return errNoLog
	}
	return nil
}
