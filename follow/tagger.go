package follow

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// maxRelations bounds the descriptions of tables that are remembered.
const maxRelations = 1 << 13

// A tagger gives a change the tags that the driver would have, by planning it as a Mutation.
//
// Its catalog is the current one, which may be older or newer than a change. Either way the DDL in between
// invalidates all entries once it is visible, and the publisher widens what was planned before then and is sent after.
type tagger struct {
	follower *follower
	// generation is raised, by any goroutine, to have the catalog read anew. The rest is for one goroutine.
	generation atomic.Uint64
	session    *dialect.Session

	conn driver.Conn
	link dialect.Link
	// loaded is the generation of the link and of all below.
	loaded    uint64
	planner   *deps.Planner
	relations map[catalog.Name]*catalog.Relation
}

func newTagger(ctx context.Context, f *follower) (*tagger, error) {
	t := &tagger{follower: f}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	if err := t.attach(ctx); err != nil {
		return nil, err
	}
	t.forget()
	return t, nil
}

// attach makes a new link, which remembers nothing, and dials if it must.
func (t *tagger) attach(ctx context.Context) (err error) {
	if t.conn == nil {
		t.conn, err = t.follower.Inner.Connect(ctx)
		if err != nil {
			return err
		}
	}
	// What triggers do is in the stream, and the account is checked for the right to see foreign keys.
	t.link = t.follower.Dialect.Link(t.conn, dialect.Settings{NoHiddenTriggers: true})
	session, err := t.link.Session(ctx)
	switch {
	case err != nil:
	case t.session == nil:
		t.session = session
	case session.Database != t.session.Database:
		err = errors.New("the database has been restarted or replaced")
	}
	if err != nil {
		t.close()
	}
	return err
}

func (t *tagger) close() {
	if t.conn != nil {
		_ = t.conn.Close() // It has only read.
	}
	t.conn, t.link = nil, nil
}

func (t *tagger) forget() {
	t.loaded = t.generation.Load()
	t.link = nil
	t.planner = deps.NewPlanner(t, nil)
	t.relations = map[catalog.Name]*catalog.Relation{}
}

// refresh comes before the work on each event, so that all of it rests on one generation.
func (t *tagger) refresh() {
	if t.loaded != t.generation.Load() || len(t.relations) > maxRelations {
		t.forget()
	}
}

// Relations leaves out what the stream reports as changes of their own: the work of triggers and, on
// PostgreSQL, of foreign keys.
func (t *tagger) Relations(ctx context.Context, names []catalog.Name) (found []*catalog.Relation, err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	// The server may have dropped a connection that was idle, so one that fails gets a successor.
	for range 2 {
		if t.link == nil {
			err = t.attach(ctx)
			if err != nil {
				continue
			}
		}
		found, err = t.link.Relations(ctx, names)
		if err == nil {
			break
		}
		t.close()
	}
	for _, r := range found {
		r.Triggers, r.Policies, r.RowSecurity = nil, nil, false
		if t.session.Syntax.Family == sql.PostgreSQL {
			r.References = nil
		}
		t.relations[r.Name] = r
	}
	return found, err
}

// Routines finds none, as a change runs no code.
func (t *tagger) Routines(context.Context, []catalog.Name) ([]*catalog.Routine, error) {
	return nil, nil
}

// relation describes a table. One that the catalog lacks has no columns, and a write to it reaches all rows.
func (t *tagger) relation(ctx context.Context, name catalog.Name) (*catalog.Relation, error) {
	if t.relations[name] == nil {
		if _, err := t.mutation(ctx, &sql.Mutation{Table: name, Ops: sql.Delete}); err != nil {
			return nil, err
		}
	}
	if t.relations[name] == nil {
		t.relations[name] = &catalog.Relation{Name: name}
	}
	return t.relations[name], nil
}

// mutation gives the tags of a change to a table that is named with its schema.
func (t *tagger) mutation(ctx context.Context, m *sql.Mutation) (invalidate.Change, error) {
	p, err := t.plan(ctx, m.Statement(t.session.Syntax), nil)
	if err != nil {
		return invalidate.Change{}, err
	}
	return t.changeOf(p), nil
}

func (t *tagger) analyze(text string) *sql.Statement {
	return sql.Analyze(text, sql.Syntax{Family: t.session.Syntax.Family})
}

func (t *tagger) plan(ctx context.Context, st *sql.Statement, path []string) (*deps.Plan, error) {
	env := t.session.Env
	env.Path, env.RoutinePath, env.HomeOnly = path, nil, false
	p, err := t.planner.Plan(ctx, st, &env)
	if err != nil {
		return nil, fmt.Errorf("describing a changed table: %w", err)
	}
	return p, nil
}

func (t *tagger) changeOf(p *deps.Plan) invalidate.Change {
	if p.Extent != invalidate.Tagged {
		return invalidate.Change{Extent: invalidate.AllRows}
	}
	return invalidate.Change{Extent: p.Extent, Tables: p.Writes, Tags: p.AppendWriteTags(nil, nil), Generation: t.loaded}
}

// quote makes an identifier of a name, for the statements that the follower sends or recommends.
func (t *tagger) quote(name string) string {
	mark := "`"
	if t.session.Syntax.Family == sql.PostgreSQL {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}
