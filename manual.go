package cachedsql

import (
	"context"
	"errors"
	"fmt"

	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Invalidate drops, in every process, the results that depend on the tables. Call it after a write that went
// round the driver has committed. Names are written as in SQL, with or without a schema.
func (c *Cache) Invalidate(ctx context.Context, tables ...string) error {
	return c.invalidate(ctx, func(s *session) (invalidate.Change, error) {
		var change invalidate.Change
		known := s.db.catalog(invalidate.Now())
		for _, table := range tables {
			name, ok := parseName(table, s.Syntax)
			if !ok {
				return change, fmt.Errorf("cachedsql: %q is not a table's name, such as item or shop.item", table)
			}
			p, err := known.planner.Table(ctx, name, &s.Env)
			if err != nil {
				return change, fmt.Errorf("cachedsql: invalidating %s: %w", table, err)
			}
			change.Add(&invalidate.Change{
				Reach: p.Reach, Tables: p.Writes, Tags: p.Writes, Elsewhere: p.Elsewhere, Generation: known.generation,
			})
		}
		return change, nil
	})
}

// InvalidateAll drops every result, and all that is known of the schema, in every process. Call it after a
// migration that went round the driver.
func (c *Cache) InvalidateAll(ctx context.Context) error {
	return c.invalidate(ctx, func(*session) (invalidate.Change, error) {
		return invalidate.Change{Reach: invalidate.Schema}, nil
	})
}

func (c *Cache) invalidate(ctx context.Context, describe func(*session) (invalidate.Change, error)) error {
	cn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = cn.Close() }() // It has run none of the user's statements.
	if cn.session == nil {
		return errors.New("cachedsql: cannot invalidate, because the session could not be read")
	}

	sessions := []*session{cn.session}
	if cn.session.Private {
		// Each connection has a database of its own, whose catalog only that connection can read.
		describe = func(*session) (invalidate.Change, error) { return invalidate.Change{Reach: invalidate.AllRows}, nil }
		c.mu.Lock()
		for _, db := range c.databases {
			if db.realm != nil {
				sessions = append(sessions, &session{db: db})
			}
		}
		c.mu.Unlock()
	}
	for _, s := range sessions {
		change, err := describe(s)
		if err == nil && change.Reach != invalidate.Nothing {
			err = s.db.void(ctx, change)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
