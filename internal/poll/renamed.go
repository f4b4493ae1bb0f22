package poll

import (
	"context"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Keep is the old name of Extend.
//
//go:fix inline
func (p *Poller) Keep(tags []invalidate.Tag, until clock.Instant) { p.Extend(tags, until) }

// Await is the old name of AwaitBaseline.
//
//go:fix inline
func (p *Poller) Await(ctx context.Context) { p.AwaitBaseline(ctx) }

// Wrote is the old name of NoteWrite.
//
//go:fix inline
func (p *Poller) Wrote() { p.NoteWrite() }

// Marked is the old name of WatchedSince.
//
//go:fix inline
func (p *Poller) Marked(tables []invalidate.Tag) clock.Instant { return p.WatchedSince(tables) }
