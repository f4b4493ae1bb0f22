package backend

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/replica"
	"github.com/cachedsql/cachedsql/invalidate"
)

var seed = maphash.MakeSeed()

// A Session is the state of a connection as last read. Once in use it is read-only, and connections share it.
type Session struct {
	*dialect.Session
	DB *Database
	// Generation is that of the catalog then: DDL can change what a path or a role means.
	Generation uint64
	// Identity is a digest of all that can make the same query give another result, and Hash a hash of that.
	Identity string
	Hash     uint64
	// Dialled is set if it was read from a new connection. An older one keeps defaults that have changed since.
	Dialled bool
	// Sets are statements that have been seen to lead from this session back to it.
	Sets []string

	// read is just before it was read. follower is set on a replica that could be cached from.
	read     invalidate.Instant
	follower *replica.Follower
}

// Age returns the time since the session was read.
func (s *Session) Age(now invalidate.Instant) time.Duration { return now - s.read }

// ReadSession asks a connection for its state, which was old if that is not nil. The caller must leave the new
// session's database.
func (h *Handle) ReadSession(ctx context.Context, link dialect.Link, old *Session) (*Session, error) {
	s := &Session{read: invalidate.Now()}
	if old != nil {
		s.Generation = old.DB.Catalog(s.read).Generation
	}
	var err error
	if s.Session, err = link.Session(ctx); err != nil {
		return nil, err
	}
	if s.DB = h.enter(ctx, s.Session, link); old == nil || old.DB != s.DB {
		s.Generation = s.DB.Catalog(invalidate.Now()).Generation
	}
	s.seekPrimary()
	s.Identity = digest.Of(h.Traits.Name, h.Identity, s.Database, s.Key, strings.Join(s.Env.Path, "\x00"))
	s.Hash = maphash.String(seed, s.Identity)
	return s, nil
}
