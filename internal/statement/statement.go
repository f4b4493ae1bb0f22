// Package statement keeps the analysis and the plan of each text, so that a repeat costs one look-up.
package statement

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/tier"
	"github.com/cachedsql/cachedsql/internal/usage"
)

// keptBytes bounds the statements that are kept, and longestKept the text of one.
const keptBytes, longestKept = 16 << 20, 64 << 10

var seed = maphash.MakeSeed()

// A Statement is a text as understood in the sessions of one identity. It is safe for concurrent use.
type Statement struct {
	*sqltext.Statement
	Identity string
	// Hash covers the text and the identity.
	Hash  uint64
	Usage *usage.Shape
	// LiteralSlot is zero unless it is a query with a literal that the server reads once, by the settings of that
	// moment. Equal texts have equal slots.
	LiteralSlot uint8
	// Accepted is set once the database has prepared the text.
	Accepted atomic.Pointer[Acceptance]
	// Types is set once a connection has had reason to ask for them.
	Types atomic.Pointer[Types]

	plan atomic.Pointer[Plan]
}

// An Acceptance is what the database said of a text under one generation of the catalog.
type Acceptance struct {
	Generation uint64
	Inputs     int
}

// Types are those that the database gives a text's parameters under one generation of the catalog.
type Types struct {
	Generation uint64
	Params     []uint32
}

// Recalls reports whether the statement asks about the one before, so that none of ours may come between.
func (st *Statement) Recalls() bool { return st.Effects&sqltext.Recalls != 0 }

func (st *Statement) size() int {
	const fixed, perByte = 1024, 4 // The analysis and the plan grow with the text.
	return fixed + perByte*len(st.Text)
}

func (*Statement) life() time.Duration { return time.Hour }

// Config has what a Cache needs of its handle.
type Config struct {
	Shapes *usage.Shapes
	Faults *fault.Log
	// Permits says whether a query that names and reads these relations may be cached, and Off that none is.
	Permits func(named, read []catalog.Name) bool
	Off     bool
	// BindsLiterals is set if statements need a LiteralSlot.
	BindsLiterals bool
}

// A Cache has the statements of one handle. It is safe for concurrent use.
type Cache struct {
	Config
	kept *tier.Memory[*Statement]
}

// NewCache returns a Cache for the caller to close.
func NewCache(c Config) *Cache {
	return &Cache{c, tier.NewMemory(keptBytes, (*Statement).size, (*Statement).life)}
}

// Close ends the background work.
func (c *Cache) Close() { c.kept.Close() }

// Get returns the text as it is understood in the session.
func (c *Cache) Get(s *backend.Session, text string) *Statement {
	hash := maphash.String(seed, text) ^ s.Hash
	if st, ok := c.kept.Get(hash); ok && st.Text == text && st.Identity == s.Identity {
		return st
	}
	st := &Statement{Statement: sqltext.Analyze(text, s.Syntax), Identity: s.Identity, Hash: hash}
	st.Usage = c.Shapes.Of(st.Statement)
	if c.BindsLiterals {
		st.LiteralSlot = literalSlot(st.Statement)
	}
	if st.Hints.Malformed != "" {
		c.Faults.Warn("hint "+st.Shape, "a query has a malformed hint, so it is not cached", "problem", st.Hints.Malformed, "query", st.Shape)
	}
	if len(text) <= longestKept && st.Usage.WantsText(hash) {
		c.kept.Set(hash, st)
	}
	return st
}
