package dialect

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
)

// A Mark is what the server's own statistics and catalog show of one relation. Its parts are hashes, which are
// equal in all processes that have the same account and settings.
type Mark struct {
	// A committed write changes both Rows and Commits. Other things may change one of them.
	Rows, Commits uint64
	// Definition changes with the relation's definition, the account's privileges and users' routines. If the Link
	// is a Drifter, it also changes with the session's settings.
	Definition uint64
}

// Marker is implemented by a Link whose server keeps statistics of writes. It needs no privilege.
type Marker interface {
	// Marks returns a Mark for each name, whether or not it exists, and how long after a write its Mark may still
	// change. Definitions cost more, and are zero unless asked for.
	Marks(ctx context.Context, names []catalog.Name, definitions bool) (marks []Mark, lag time.Duration, err error)
}
