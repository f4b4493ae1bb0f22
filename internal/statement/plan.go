package statement

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/invalidate"
)

// provisionalLife is how long a plan stands that was made without all that it needed.
const provisionalLife = time.Second

// A Plan is a statement's plan under one generation of the catalog. It is read-only.
type Plan struct {
	*plan.Plan
	// Bypass is the plan's own, or a reason from the statement's hints or the user's options.
	Bypass string
	// Blind is set if it was made without the catalog.
	Blind      bool
	Generation uint64
	Expires    invalidate.Instant
}

// LastPlan returns the plan last made with the catalog, or nil.
func (st *Statement) LastPlan() *Plan { return st.plan.Load() }

// Plan plans the statement anew. With blind set, or if the catalog is out of reach, it assumes the worst.
func (c *Cache) Plan(ctx context.Context, st *Statement, s *backend.Session, known *backend.Catalog, blind bool) *Plan {
	p := &Plan{Blind: blind, Generation: known.Generation, Expires: known.Expires}
	if !blind {
		var err error
		p.Plan, err = known.Planner.Plan(ctx, st.Statement, &s.Env)
		if p.Blind = err != nil; p.Blind && ctx.Err() == nil {
			c.Faults.Report("catalog", "cannot read the catalog, so reads are not cached and writes invalidate everything; "+
				"unless DDL holds a lock, check that the account may open another connection", "error", err)
		}
	}
	if p.Blind {
		p.Plan = plan.Blind(st.Statement, &s.Env)
	}
	st.Usage.Planned(p.Relations)
	if p.Provisional {
		p.Expires = min(p.Expires, invalidate.Now()+provisionalLife)
	}

	switch p.Bypass = string(p.Plan.Bypass); {
	case p.Bypass != "":
	case st.Hints.Malformed != "":
		p.Bypass = "malformed hint"
	case !c.Permits(p.Direct, p.Relations):
		p.Bypass = "table list"
	}
	// Only a current plan fills, and none is current before this.
	if stored := p.Bypass == "" && !c.Off; s.Unsafe == "" && (stored || p.Reach == invalidate.Tagged) {
		s.DB.Watch(ctx, p.Relations, p.Expires, stored)
	}
	if !p.Blind {
		st.plan.Store(p)
	}
	return p
}
