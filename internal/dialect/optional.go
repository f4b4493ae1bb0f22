package dialect

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
)

// The cache finds the interfaces in this file by type assertion. First come those of the database half.

// OwnerChecker is implemented by a DatabaseLink that has locks.
type OwnerChecker interface {
	// Owned reports whether any connection has the database's owner lock, without trying to take it.
	Owned(ctx context.Context) (bool, error)
}

// A Fingerprint is what the server's own statistics and catalog say of one relation. Its parts are hashes, which are
// equal in all processes that have the same account and settings.
type Fingerprint struct {
	// A committed write changes both Rows and Commits. Other things may change one of them.
	Rows, Commits uint64
	// Definition changes with the relation's definition, the account's privileges and users' routines. If the Link
	// is a SettingsReporter, it also changes with the session's settings.
	Definition uint64
}

// Fingerprinter is implemented by a DatabaseLink whose server keeps statistics of writes. It needs no privilege.
type Fingerprinter interface {
	// Fingerprints returns a Fingerprint for each name, whether or not it exists, and how long after a write that may still
	// change. Definitions cost more, and are zero unless asked for.
	Fingerprints(ctx context.Context, names []catalog.Name, definitions bool) (prints []Fingerprint, lag time.Duration, err error)
}

// Replicator is implemented by a DatabaseLink whose server can be a replica or have them. It needs no privilege.
type Replicator interface {
	// Progress covers every commit that was acknowledged, or on a replica visible, before the call.
	Progress(ctx context.Context) (Progress, error)
}

// Progress is how far a server has got in the stream of commits. The arguments come from the same Database.
type Progress interface {
	// Follows reports whether this is a replica of the same database as primary, which was read later, and has
	// nothing that primary lacks.
	Follows(primary Progress) bool
	// Covers reports whether this replica had replayed all that its primary had committed.
	Covers(primary Progress) bool
}

// SettingsObserver is implemented by a DatabaseLink whose server has settings that it gives only when asked by name.
type SettingsObserver interface {
	// ObserveSettings is given each statement that has succeeded and may have changed settings, so that later calls of
	// Session ask for those that it names. It sends nothing.
	ObserveSettings(text string, args []driver.NamedValue)
}

// ServerCache is implemented by a DatabaseLink that asks only once which server it is on.
type ServerCache interface {
	// RecheckServer has the next call of Session ask again, since a proxy can keep a connection open across a restart.
	RecheckServer()
}

// The rest belong to the driver half.

// Scanner is implemented by a Driver that, on Go 1.27, scans into destinations that database/sql cannot.
type Scanner interface {
	// Native reports whether the driver scans into dest by its own rules.
	Native(dest any) bool
	// Scan stores a value that the driver's Rows.Next gave for the column in such a destination. It has link
	// dial only if it needs what a real connection knows. Otherwise link may return nil.
	Scan(link func(dial bool) (Link, error), column *codec.Column, value driver.Value, dest any) error
}

// Rewriter is implemented by a Driver that lets an argument replace the statement.
type Rewriter interface {
	// Rewrites reports whether these arguments may make a statement do something else than its text says.
	Rewrites(args []driver.NamedValue) bool
}

// Locator is implemented by a connector whose DSN can come to name another database while the old one lives on.
type Locator interface {
	// Reaches reports, without dialling, whether a new connection would be on this Session.Database.
	Reaches(database string) bool
}

// SettingsReporter is implemented by a DriverLink whose server can change a session's settings with no statement from
// it, as PostgreSQL does when it reloads its configuration.
type SettingsReporter interface {
	// SettingsChanged reports, without sending anything, whether the server has told of a change since Session. It does
	// not tell of every setting.
	SettingsChanged() bool
}

// StatementCache is implemented by a DriverLink whose driver keeps statements prepared, which DDL and settings can
// outdate.
type StatementCache interface {
	// Reprepares reports whether a query failed, without running, on such a statement, and may be sent again.
	// GORM's migrator avoids them only if it knows the driver's name.
	Reprepares(err error) bool
	// Notes returns a place that lasts as long as those statements. Over a pool, that is longer than the Link.
	Notes() *any
	// CachedTypes returns the types of the parameters in each form of the text that the driver keeps and may use.
	// It sends nothing, and reports false if it cannot tell.
	CachedTypes(text string) (kept [][]uint32, ok bool)
	// FreshTypes returns the types that preparing the text now would give. Its failure spares the transaction.
	FreshTypes(ctx context.Context, text string) ([]uint32, error)
}
