package deps

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Planner plans statements for one database. It never forgets what it has loaded except to stay within its
// bound, so it must be replaced when the catalog may have changed. It is safe for concurrent use.
type Planner struct {
	cache *cache
	warn  func(key, message string)
	// warned has the causes that have been reported.
	warned sync.Map
}

// NewPlanner returns a planner that loads from source as names are met. It calls warn, which may be nil, once for
// each thing that costs precision and that the user can put right; key tells the warnings apart.
func NewPlanner(source catalog.Source, warn func(key, message string)) *Planner {
	return &Planner{cache: newCache(source), warn: warn}
}

// Plan plans a statement. It fails only if the catalog cannot be read; WithoutCatalog then gives a safe answer.
func (p *Planner) Plan(ctx context.Context, st *sql.Statement, env *catalog.Env) (*Plan, error) {
	if !needsCatalog(st) {
		return WithoutCatalog(st, env), nil
	}
	w, err := p.walkUntilLoaded(ctx, st, env, (*walker).start)
	if err != nil {
		return nil, err
	}
	p.report(w.plan.warnings)
	return w.finish(), nil
}

// Table plans any write to one relation, without its triggers and cascades. It fails if there is none.
func (p *Planner) Table(ctx context.Context, name sql.Name, env *catalog.Env) (*Plan, error) {
	st := &sql.Statement{Kind: sql.Write}
	w, err := p.walkUntilLoaded(ctx, st, env, func(w *walker) {
		for _, rel := range w.resolve(nil, name, scope{path: env.Path}, true) {
			w.touch(rel, named)
			w.write(rel, anyOp, frame{tablesOnly: true})
		}
	})
	if err != nil {
		return nil, err
	}
	if len(w.touched) == 0 {
		if name.Schema != "" {
			return nil, fmt.Errorf("no table %q in schema %q", name.Name, name.Schema)
		}
		return nil, fmt.Errorf("no table %q", name.Name)
	}
	return w.finish(), nil
}

// WithoutCatalog plans a statement without a catalog. Any call may then do anything, and any table may be a view
// whose functions write.
func WithoutCatalog(st *sql.Statement, env *catalog.Env) *Plan {
	if env == nil {
		env = &catalog.Env{NonTransactional: st.Syntax.Family == sql.MySQL}
	}
	w := newWalker(st, env)
	switch {
	case st.Kind == sql.Unknown:
		w.plan.Extent = invalidate.Schema
		w.affect(sql.UnknownEffects)
	case len(st.Calls) > 0:
		w.anything(frame{})
	case st.Kind == sql.Write || len(st.Tables) > 0:
		w.widen(invalidate.AllRows)
	}
	plan := w.finish()
	if plan.Extent != invalidate.Nothing {
		w.guessElsewhere()
		if st.Kind == sql.Read {
			plan.Bypass = bypass.CatalogUnavailable
		}
	}
	return plan
}

// needsCatalog reports whether the catalog could add to what the text says. The other names in a Harmless
// statement are settings and savepoints, which some ORMs never repeat.
func needsCatalog(st *sql.Statement) bool {
	switch st.Kind {
	case sql.Unknown:
		return false
	case sql.Harmless:
		return len(st.Tables)+len(st.Calls) > 0
	default:
		return len(st.Names)+len(st.Tables)+len(st.Calls)+len(st.Targets) > 0
	}
}

// walkUntilLoaded repeats a walk until it meets no name that has yet to be looked up. Each round loads a whole level
// of dependencies at once.
func (p *Planner) walkUntilLoaded(ctx context.Context, st *sql.Statement, env *catalog.Env, walk func(*walker)) (*walker, error) {
	attempt := func(started time.Time) *walker {
		w := newWalker(st, env)
		w.cache, w.started = p.cache, started
		p.cache.mu.RLock()
		defer p.cache.mu.RUnlock()
		walk(w)
		return w
	}
	w := attempt(time.Time{})
	if w.incomplete() {
		if err := p.cache.acquire(ctx); err != nil {
			return nil, err
		}
		defer p.cache.release()
		// A fixed time keeps a slow Source from making the same names due again in every round.
		started := time.Now()
		for w = attempt(started); w.incomplete(); w = attempt(started) {
			if err := p.cache.load(ctx, w.wantRelations, w.wantRoutines); err != nil {
				return nil, fmt.Errorf("reading the catalog: %w", err)
			}
		}
	}
	return w, nil
}
