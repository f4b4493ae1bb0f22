package engine

import (
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// statementBytes bounds the statements that are kept, and longestStatement the text of one.
	statementBytes   = 16 << 20
	longestStatement = 64 << 10
	// provisionalLife is how long a plan stands that was made without all that it needed.
	provisionalLife = time.Second
)

// seed is for the hashes that stay in the process.
var seed = maphash.MakeSeed()

// A statement is a text as it is understood in the sessions of one identity. It is safe for concurrent use.
type statement struct {
	*sql.Statement
	// identity is that of the sessions; see sessionInfo.
	identity string
	// hash covers the text and the identity.
	hash  uint64
	usage *usage.Shape
	// sessionLiterals is set for a query with a literal that the server reads once, by the settings of that moment.
	sessionLiterals bool

	// lastPlan is the plan that was last made with the catalog.
	lastPlan atomic.Pointer[plan]
	// inputs is set once the database has prepared the text, and paramTypes once it has been asked for those.
	inputs     atomic.Pointer[ofGeneration[int]]
	paramTypes atomic.Pointer[ofGeneration[[]uint32]]
}

// An ofGeneration is an answer of the database's that holds until the catalog changes.
type ofGeneration[T any] struct {
	generation uint64
	value      T
}

// A plan is what a statement reads and writes under one generation of the catalog. It is read-only.
type plan struct {
	*deps.Plan
	// reason says why the result is not cached. It also covers the statement's hints and the user's options.
	reason bypass.Reason
	// withoutCatalog is set if the plan had to assume the worst.
	withoutCatalog bool
	generation     uint64
	expires        clock.Instant
}

// recalls reports whether the statement asks about the one before, so that none of the cache's may come between.
func (st *statement) recalls() bool { return st.Effects&sql.Recalls != 0 }

func (st *statement) size() int {
	const fixed, perByte = 1024, 4 // The analysis and the plan grow with the text.
	return fixed + perByte*len(st.Text)
}

func (*statement) lifetime() time.Duration { return time.Hour }

// statementFor returns the text as it is understood in the session. It parses each text once, unless that is long or
// unlikely to come again.
func (e *Engine) statementFor(s *sessionInfo, text string) *statement {
	hash := maphash.String(seed, text) ^ s.hash
	if st, ok := e.statements.Get(hash); ok && st.Text == text && st.identity == s.identity {
		return st
	}

	st := &statement{Statement: sql.Analyze(text, s.Syntax), identity: s.identity, hash: hash}
	st.sessionLiterals = e.traits.Rebinds && st.HasSessionLiterals
	shape := st.Shape
	if st.Kind == sql.Harmless && len(st.Calls) == 0 {
		shape = "" // Savepoints alone would use up the shapes that are told apart.
	}
	st.usage = e.shapes.Named(shape)
	if st.Hints.Malformed != "" {
		e.faults.Warn("hint "+st.Shape, "a query has a malformed hint, so it is not cached", "problem", st.Hints.Malformed, "query", st.Shape)
	}
	if len(text) <= longestStatement && st.usage.WorthKeepingText(hash) {
		e.statements.Set(hash, st)
	}
	return st
}

// newPlan plans the statement. If withoutCatalog is set, or the catalog is out of reach, it assumes the worst.
func (e *Engine) newPlan(ctx context.Context, st *statement, s *sessionInfo, known *catalogView, withoutCatalog bool) *plan {
	p := &plan{withoutCatalog: withoutCatalog, generation: known.generation, expires: known.expires}
	if !withoutCatalog {
		var err error
		p.Plan, err = known.planner.Plan(ctx, st.Statement, &s.Env)
		p.withoutCatalog = err != nil
		if err != nil && ctx.Err() == nil {
			e.faults.Report("catalog", "cannot read the catalog, so reads are not cached and writes invalidate everything; "+
				"unless DDL holds a lock, check that the account may open another connection", "error", err)
		}
	}
	if p.withoutCatalog {
		p.Plan = deps.WithoutCatalog(st.Statement, &s.Env)
	}
	if p.Provisional {
		p.expires = min(p.expires, clock.Now()+provisionalLife)
	}
	st.usage.Planned(p.Relations)

	switch {
	case p.Bypass != bypass.None:
		p.reason = p.Bypass
	case st.Hints.Malformed != "":
		p.reason = bypass.MalformedHint
	case !e.config.Permits(p.Direct, p.Relations):
		p.reason = bypass.TableList
	}

	// Polling must begin before any result is stored. Only a plan that has not expired is used for a fill, so this
	// is the one place that needs to see to it.
	stored := p.reason == bypass.None && e.config.Mode != ModeOff
	if s.Unsafe == bypass.None && (stored || p.Extent == invalidate.Tagged) {
		s.db.watch(ctx, p.Relations, p.expires, stored)
	}
	if !p.withoutCatalog {
		st.lastPlan.Store(p)
	}
	return p
}
