package cachedsql

import (
	"context"
	"errors"
	"fmt"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Invalidate drops, in every process, the results that depend on the tables. Call it after a write that went
// round the driver has committed. Names are written as in SQL, with or without a schema.
func (c *Cache) Invalidate(ctx context.Context, tables ...string) error {
	s, err := c.hold(ctx)
	if err != nil {
		return err
	}
	defer c.letGo(s.DB)
	if s.Private {
		return c.InvalidateAll(ctx) // Only the database's one connection could look the names up.
	}

	var change invalidate.Change
	known := s.DB.Catalog(invalidate.Now())
	for _, table := range tables {
		name, ok := parseName(table, s.Syntax)
		if !ok {
			return fmt.Errorf("cachedsql: %q is not a table's name, such as item or shop.item", table)
		}
		p, err := known.Planner.Table(ctx, name, &s.Env)
		if err != nil {
			return fmt.Errorf("cachedsql: invalidating %s: %w", table, err)
		}
		change.Add(&invalidate.Change{
			Reach: p.Reach, Tables: p.Writes, Tags: p.Writes, Elsewhere: p.Elsewhere, Generation: known.Generation,
		})
	}
	return c.reachAll(ctx, s.DB, s.DB.Tracker.Void(ctx, change))
}

// InvalidateAll drops every result, and all that is known of the schema, in every process. Call it after a
// migration that went round the driver.
func (c *Cache) InvalidateAll(ctx context.Context) error {
	s, err := c.hold(ctx)
	if err != nil {
		return err
	}
	defer c.letGo(s.DB)
	return c.reachAll(ctx, s.DB, c.source.VoidAll(ctx, s))
}

// reachAll follows an invalidation that ended with err. A guest's options may not be the application's, so unless
// it sees processes that follow its log, it raises the fence, which all of them watch.
func (c *Cache) reachAll(ctx context.Context, db *backend.Database, err error) error {
	switch {
	case err != nil || !c.opts.Guest:
		return err
	case c.source.Traits.Embedded:
		return errors.New("cachedsql: another process's cache of an embedded database cannot be invalidated; " +
			"it notices every commit by itself")
	}
	s, err := c.status(ctx, db)
	if err != nil || s.Redis != nil && s.Processes > 0 && !s.Owned {
		return err
	}
	return db.Tracker.Fence(ctx)
}

func parseName(text string, syntax sqltext.Syntax) (name sqltext.Name, ok bool) {
	lexer := sqltext.NewLexer(text, syntax)
	for {
		part := lexer.Next()
		if part.Kind != sqltext.Word && part.Kind != sqltext.Quoted || name.Schema != "" {
			return name, false
		}
		name = sqltext.Name{Schema: name.Name, Name: part.Ident(syntax)}
		if next := lexer.Next(); next.Text != "." {
			return name, next.Kind == sqltext.End
		}
	}
}
