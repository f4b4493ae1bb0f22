package cachedsqlite

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

const mainSchema = "main"

// keyQueries read the settings that can change a result's rows, their order, its column names, or whether the
// query is refused. None of them reads the database.
var keyQueries = []string{
	"PRAGMA reverse_unordered_selects",
	"PRAGMA automatic_index",
	"PRAGMA full_column_names",
	"PRAGMA short_column_names",
	"PRAGMA trusted_schema",
}

var privateDatabases atomic.Uint64

func (l *link) Session(context.Context) (*dialect.Session, error) {
	s := &dialect.Session{Syntax: syntax}
	l.identify(s)
	s.Env = catalog.Env{
		Database: s.Database, Path: []string{mainSchema}, RoutinePath: []string{""},
		FoldRelations: true, FoldRoutines: true,
	}
	if s.Unsafe == "" {
		if err := l.readSettings(s); err != nil {
			return nil, err
		}
	}
	if s.Unsafe != "" {
		s.Opaque = true
	}
	return s, nil
}

// identify says which database the connection is on, and how that is watched.
func (l *link) identify(s *dialect.Session) {
	h := l.handle
	switch {
	case !h.usable():
		s.Unsafe = bypass.NoUnwrap
	case h.sharedCache():
		s.Unsafe = bypass.SharedCache
	case !h.defaultVFS():
		s.Unsafe = bypass.OtherVFS
	case h.filename() == "":
		if l.unique == "" {
			l.unique = fmt.Sprint("private ", privateDatabases.Add(1))
		}
		s.Database, s.Private = l.unique, true
		return
	case h.unlocked():
		s.Unsafe = bypass.NoFileLocking
	case l.place.id == "":
		var ok bool
		if l.place, ok = locate(h); !ok {
			s.Unsafe = bypass.FileMoved
		}
	}
	if s.Unsafe != "" {
		// To a file's watcher, this connection's commits are outside ones.
		s.Database, s.OpenFile = "unwatched", func() dialect.File { return unwatched{} }
		return
	}
	place := l.place
	s.Database, s.OpenFile = place.id, func() dialect.File { return newFile(place) }
}

func (l *link) readSettings(s *dialect.Session) error {
	h := l.handle
	if h.hasAuthorizer() {
		// It can hide columns or refuse queries by rules of its own, and ours too.
		s.Unsafe = bypass.Authorizer
		return nil
	}
	if err := l.learnFunctions(); err != nil {
		return err
	}
	var values []string
	for _, text := range slices.Concat([]string{"PRAGMA writable_schema"}, keyQueries) {
		value, err := h.value(text)
		if err != nil {
			return err
		}
		values = append(values, value)
	}
	writableSchema := values[0]
	s.Key = fmt.Sprint(values[1:], h.likeFlags(), l.functionsKey)

	objects, err := l.tempObjects()
	if err != nil {
		return err
	}
	s.Temporary = len(objects) > 0 // A connection hook can make them.
	s.Opaque = slices.ContainsFunc(objects, func(o []string) bool { return o[0] == "trigger" })
	switch {
	case !s.Private && h.locksExclusively():
		s.Unsafe = bypass.ExclusiveLocking
		place := l.place
		vacate(place)
		s.OpenFile = func() dialect.File {
			f := newFile(place)
			f.gap = true // so that reading the catalog leaves no connection behind
			return f
		}
	case writableSchema != "0":
		s.Unsafe = bypass.WritableSchema
	case l.functionsUnsafe:
		s.Unsafe = bypass.VolatileOperator
	}
	return nil
}
