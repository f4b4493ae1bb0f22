package deps

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

const (
	// maxEntries bounds the names remembered, of relations and of routines each, between two loads.
	maxEntries = 1 << 15
	// batchSize bounds the names in one call to the Source.
	batchSize = 512
	// recheckAfter is how long a name that must exist is believed not to.
	recheckAfter = time.Second
)

// cache remembers the Source's answers, "no such name" included.
type cache struct {
	source catalog.Source
	// loadLock is held from a plan's first load to its last. Only its holder changes the maps, so nothing that
	// a plan has loaded is dropped before the plan is complete.
	loadLock chan struct{}

	mu        sync.RWMutex
	relations map[catalog.Name]entry[*relation]
	routines  map[catalog.Name]entry[*overloads]
}

// entry is the answer for one name. Its value is nil if the name does not exist.
type entry[T comparable] struct {
	value T
	at    time.Time
}

// relation is a catalog.Relation with its code.
type relation struct {
	*catalog.Relation
	definition         *code
	triggers, policies []*code
}

// overloads are the routines of one name. Built-in ones that are Pure, which an operator has by the hundred,
// are kept only as a flag.
type overloads struct {
	pure bool
	// temporal is set if the name is also that of a Temporal type.
	temporal bool
	others   []*routine
}

type routine struct {
	*catalog.Routine
	body *code
}

// code is a catalog.Code that is analysed when first needed.
type code struct {
	catalog.Code
	statement func() *sql.Statement
}

func newCode(c catalog.Code, analyze func(string, sql.Syntax) *sql.Statement) *code {
	return &code{Code: c, statement: sync.OnceValue(func() *sql.Statement { return analyze(c.Text, c.Syntax) })}
}

func newRelation(r *catalog.Relation) *relation {
	rel := &relation{Relation: r}
	if r.Kind == catalog.View {
		rel.definition = newCode(r.Definition, sql.AnalyzeCode)
	}
	for _, trigger := range r.Triggers {
		rel.triggers = append(rel.triggers, newCode(trigger.Code, sql.AnalyzeCode))
	}
	for _, policy := range r.Policies {
		rel.policies = append(rel.policies, newCode(policy, sql.AnalyzeCode))
	}
	return rel
}

func (o *overloads) add(r *catalog.Routine) {
	o.temporal = o.temporal || r.Temporal
	if r.BuiltIn && r.Behaviour == catalog.Pure {
		o.pure = true
		return
	}
	o.others = append(o.others, &routine{Routine: r, body: newCode(r.Body, sql.AnalyzeBody)})
}

func newCache(source catalog.Source) *cache {
	return &cache{
		source:    source,
		loadLock:  make(chan struct{}, 1),
		relations: map[catalog.Name]entry[*relation]{},
		routines:  map[catalog.Name]entry[*overloads]{},
	}
}

// acquire takes the load lock, and makes room.
func (c *cache) acquire(ctx context.Context) error {
	select {
	case c.loadLock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	trim(c.relations)
	trim(c.routines)
	return nil
}

func (c *cache) release() { <-c.loadLock }

// trim drops absent names first: aliases and columns have no end, while the catalog has.
func trim[T comparable](entries map[catalog.Name]entry[T]) {
	if len(entries) < maxEntries {
		return
	}
	var absent T
	maps.DeleteFunc(entries, func(_ catalog.Name, e entry[T]) bool { return e.value == absent })
	if len(entries) > maxEntries*3/4 {
		clear(entries)
	}
}

// load looks names up. The caller holds the load lock.
func (c *cache) load(ctx context.Context, relations, routines []catalog.Name) error {
	if err := fill(ctx, &c.mu, c.relations, relations, c.askRelations); err != nil {
		return err
	}
	return fill(ctx, &c.mu, c.routines, routines, c.askRoutines)
}

func fill[T comparable](ctx context.Context, mu sync.Locker, entries map[catalog.Name]entry[T], names []catalog.Name,
	ask func(context.Context, []catalog.Name) (map[catalog.Name]T, error),
) error {
	slices.SortFunc(names, compareNames)
	for batch := range slices.Chunk(slices.Compact(names), batchSize) {
		found, err := ask(ctx, slices.Clone(batch))
		if err != nil {
			return err
		}
		now := time.Now()
		mu.Lock()
		for _, name := range batch {
			// A name is a slice of its statement, which may be megabytes long.
			kept := catalog.Name{Schema: strings.Clone(name.Schema), Name: strings.Clone(name.Name)}
			entries[kept] = entry[T]{value: found[name], at: now}
		}
		mu.Unlock()
	}
	return nil
}

func (c *cache) askRelations(ctx context.Context, names []catalog.Name) (map[catalog.Name]*relation, error) {
	list, err := c.source.Relations(ctx, names)
	if err != nil {
		return nil, err
	}
	found := make(map[catalog.Name]*relation, len(list))
	for _, r := range list {
		found[r.Name] = newRelation(r)
	}
	return found, nil
}

func (c *cache) askRoutines(ctx context.Context, names []catalog.Name) (map[catalog.Name]*overloads, error) {
	list, err := c.source.Routines(ctx, names)
	if err != nil {
		return nil, err
	}
	found := map[catalog.Name]*overloads{}
	for _, r := range list {
		if found[r.Name] == nil {
			found[r.Name] = &overloads{}
		}
		found[r.Name].add(r)
	}
	return found, nil
}

func compareNames(a, b catalog.Name) int {
	return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
}
