package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Invalidate drops, in every process, the results that depend on the tables.
func (e *Engine) Invalidate(ctx context.Context, tables []string) error {
	s, err := e.holdSession(ctx)
	if err != nil {
		return err
	}
	defer e.releaseSession(s.db)
	if s.Private {
		return e.InvalidateAll(ctx) // Only the database's one connection could look the names up.
	}

	var change invalidate.Change
	known := s.db.currentCatalog(clock.Now())
	for _, table := range tables {
		name, ok := sql.ParseName(table, s.Syntax)
		if !ok {
			return fmt.Errorf("cachedsql: %q is not a table's name, such as item or shop.item", table)
		}
		p, err := known.planner.Table(ctx, name, &s.Env)
		if err != nil {
			return fmt.Errorf("cachedsql: invalidating %s: %w", table, err)
		}
		change.Add(&invalidate.Change{Extent: p.Extent, Tables: p.Writes, Tags: p.Writes, OtherSchemas: p.OtherSchemas, Generation: known.generation})
	}
	if err := s.db.tracker.Invalidate(ctx, change); err != nil {
		return err
	}
	return e.reachOtherLogs(ctx, s)
}

// InvalidateAll drops every result, and all that is known of the schema, in every process.
func (e *Engine) InvalidateAll(ctx context.Context) error {
	s, err := e.holdSession(ctx)
	if err != nil {
		return err
	}
	defer e.releaseSession(s.db)

	all := []*database{s.db}
	if s.Private {
		all = e.databases.started() // Each connection has a database of its own.
	}
	for _, db := range all {
		if err := db.tracker.Invalidate(ctx, invalidate.Change{Extent: invalidate.Schema}); err != nil {
			return err
		}
	}
	return e.reachOtherLogs(ctx, s)
}

// reachOtherLogs follows an invalidation by a guest, whose options may not be the application's. Unless the guest sees
// processes that use its log, it raises the fence, which all of them watch.
func (e *Engine) reachOtherLogs(ctx context.Context, s *sessionInfo) error {
	if !e.config.Guest {
		return nil
	}
	if e.traits.Embedded {
		return errors.New("cachedsql: another process's cache of an embedded database cannot be invalidated; " +
			"it notices every commit by itself")
	}
	status, err := e.statusOf(ctx, s)
	if err != nil {
		return err
	}
	if status.HasRedis && status.Log.Err == nil && status.Log.Processes > 0 && !status.Owned {
		return nil
	}
	return s.db.tracker.InvalidateByFence(ctx)
}
