package dialect

import "context"

// Replicator is implemented by a Link whose server can be a replica or have them. It needs no privilege.
type Replicator interface {
	// Progress covers every commit that was acknowledged, or on a replica visible, before the call.
	Progress(ctx context.Context) (Progress, error)
}

// Progress is how far a server has got in the stream of commits. The arguments come from the same Dialect.
type Progress interface {
	// Follows reports whether this is a replica of the same database as primary, which was read later, and has
	// nothing that primary lacks.
	Follows(primary Progress) bool
	// Covers reports whether this replica had replayed all that its primary had committed.
	Covers(primary Progress) bool
}
