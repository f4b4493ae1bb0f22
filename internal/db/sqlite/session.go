package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

const mainSchema = "main"

// keyPragmas can change a result's rows, their order, its column names, or whether the query is refused. Reading them
// does not read the database. SQLite's own list cannot be used, since reading some pragmas makes them act; a test
// checks that each on that list is either here or known to leave results alone.
var keyPragmas = strings.Fields(`automatic_index cell_size_check full_column_names read_uncommitted
	reverse_unordered_selects short_column_names threads trusted_schema`)

// serial numbers private databases, and sessions that are like no other.
var serial atomic.Uint64

// Session implements [dialect.DatabaseLink].
func (l *Link) Session(context.Context) (*dialect.Session, error) {
	s := &dialect.Session{Syntax: Syntax, Unsafe: l.conn.Unsafe}
	if s.Unsafe == bypass.None {
		details, err := l.details()
		if err != nil {
			return nil, err
		}
		l.identify(s, details)
		if err := l.readSettings(s, details); err != nil {
			return nil, err
		}
	}
	if s.Database == "" {
		// To a file's watcher, this connection's commits are outside ones.
		s.Database = "unwatched"
		s.OpenFile = func() dialect.File { return unwatched{} }
	}
	s.Opaque = s.Opaque || s.Unsafe != bypass.None
	s.Env = catalog.Env{
		Database: s.Database, Path: []string{mainSchema}, RoutinePath: []string{""},
		FoldRelations: true, FoldRoutines: true,
	}
	return s, nil
}

// details makes do with SQL if it must. That cannot tell an authorizer or the behaviour of LIKE, so the session then
// gets a key of its own. Nor can it tell whether the user may write, so the watcher will not.
func (l *Link) details() (Details, error) {
	if l.conn.Internals != nil {
		return l.conn.Internals.Details(), nil
	}
	schemas, err := query(l.conn, "PRAGMA database_list")
	if len(schemas) == 0 {
		return Details{}, fmt.Errorf("the connection lists no database: %w", err)
	}
	return Details{Path: schemas[0][2], ReadOnly: true, Key: fmt.Sprint("session ", serial.Add(1))}, nil
}

// identify says which database the connection is on, and how that is watched.
func (l *Link) identify(s *dialect.Session, details Details) {
	s.Private = details.Path == ""
	id := FileID(details.Path)
	switch {
	case l.database != "": // A connection stays on the database that it opened.
	case s.Private:
		l.database = fmt.Sprint("private ", serial.Add(1))
	case details.Moved || id == "":
		s.Unsafe = bypass.FileMoved
		return
	default:
		l.place = location{path: details.Path, id: id, readOnly: details.ReadOnly, open: l.conn.Open}
		l.database = id + details.Path
	}
	s.Database = l.database
	if !s.Private {
		place := l.place
		s.OpenFile = func() dialect.File { return newFile(place, s.Unsafe == bypass.ExclusiveLocking) }
	}
}

func (l *Link) readSettings(s *dialect.Session, details Details) error {
	if s.Unsafe != bypass.None {
		return nil
	}
	if details.Authorizer {
		s.Unsafe = bypass.Authorizer
		return nil
	}
	if err := l.learnFunctions(); err != nil {
		return err
	}
	var values []string
	for _, pragma := range slices.Concat([]string{"writable_schema", "main.locking_mode"}, keyPragmas) {
		value, err := queryValue(l.conn, "PRAGMA "+pragma)
		if err != nil {
			return err
		}
		values = append(values, value)
	}
	writableSchema := values[0] != "0"
	l.exclusive = values[1] == "exclusive"
	s.Key = fmt.Sprint(values[2:], details.Key, l.functionsKey)

	objects, err := l.tempObjects()
	if err != nil {
		return err
	}
	s.Temporary = len(objects) > 0 // A connection hook can make them.
	s.Opaque = slices.ContainsFunc(objects, func(o []string) bool { return o[0] == "trigger" })
	switch {
	case l.exclusive && !s.Private:
		s.Unsafe = bypass.ExclusiveLocking
		closeWatchers(l.place)
	case writableSchema:
		s.Unsafe = bypass.WritableSchema
	case l.volatileOperator:
		s.Unsafe = bypass.VolatileOperator
	}
	return nil
}
