package dialect

import "context"

// Owners is implemented by a Link that has locks.
type Owners interface {
	// Owned reports whether any connection has the database's owner lock, without trying to take it.
	Owned(ctx context.Context) (bool, error)
}
