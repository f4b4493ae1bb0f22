package cachedsql

import (
	"context"
	"fmt"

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
	defer c.letGo(s.db)
	if s.Private {
		return c.InvalidateAll(ctx) // Only the database's one connection could look the names up.
	}

	var change invalidate.Change
	known := s.db.catalog(invalidate.Now())
	for _, table := range tables {
		name, ok := parseName(table, s.Syntax)
		if !ok {
			return fmt.Errorf("cachedsql: %q is not a table's name, such as item or shop.item", table)
		}
		p, err := known.planner.Table(ctx, name, &s.Env)
		if err != nil {
			return fmt.Errorf("cachedsql: invalidating %s: %w", table, err)
		}
		change.Add(&invalidate.Change{
			Reach: p.Reach, Tables: p.Writes, Tags: p.Writes, Elsewhere: p.Elsewhere, Generation: known.generation,
		})
	}
	return c.reachAll(ctx, s.db, s.db.void(ctx, change))
}

// InvalidateAll drops every result, and all that is known of the schema, in every process. Call it after a
// migration that went round the driver.
func (c *Cache) InvalidateAll(ctx context.Context) error {
	s, err := c.hold(ctx)
	if err != nil {
		return err
	}
	defer c.letGo(s.db)
	all := []*realm{s.db.realm}
	if s.Private {
		c.mu.Lock()
		for _, db := range c.databases {
			if db.realm != nil && db != s.db {
				all = append(all, db.realm)
			}
		}
		c.mu.Unlock()
	}
	for _, r := range all {
		if err := r.void(ctx, invalidate.Change{Reach: invalidate.Schema}); err != nil {
			return err
		}
	}
	return c.reachAll(ctx, s.db, nil)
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
