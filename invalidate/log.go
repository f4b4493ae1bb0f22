package invalidate

import (
	"context"
	"time"
)

// A log orders the records of all processes. It lives in Redis, or else in the one process that may cache.
type log interface {
	// exchange does all that the request asks as one atomic step. It may run twice, or long after the caller
	// has given up.
	exchange(ctx context.Context, req *request) (*reply, error)
}

// A request is what a process sends to the log.
type request struct {
	process uint64
	// cursor is how far the process has read the log.
	cursor Stamp
	// records are to be appended.
	records []record
	// leaseSlots asks for a lease of the given length on each of these slots.
	leaseSlots []slot
	lease      time.Duration
	// querySlots asks when other processes' leases on these slots end.
	querySlots []slot
	// proposal is set if the process has checked the fence.
	proposal *proposal
	// register asks for the process to be counted among those that use the log.
	register bool
	// retry says that the exchange before this one failed.
	retry bool
}

// A reply is the log's answer to a request.
type reply struct {
	// head is the position of the last record, and now is the log's clock.
	head Stamp
	now  logTime
	// graceEnds is the time before which the epoch must not be trusted, since writers may still be opening again.
	graceEnds logTime
	watch     watch
	// lease is the length granted.
	lease time.Duration
	// leaseEnds has an answer for each of the request's querySlots.
	leaseEnds map[slot]logTime
	// records follow the cursor, or the snapshot if there is one, up to the head.
	records  []record
	snapshot *snapshot
}

// A snapshot stands in for records that the log no longer has.
type snapshot struct {
	// floors has, for each slot, a position at or after its last close among those records.
	floors map[slot]uint64
	// opens has every write that is open at the head.
	opens []record
}

// A watch is the span of time in which no write can be going on behind the fence. Entries carry its token, so a new
// token invalidates them.
type watch struct {
	token       uint64
	from, until logTime
}

// A proposal is a new watch. The log takes it only if its own watch still has the token that the proposal replaces.
type proposal struct {
	watch
	replaces uint64
}
