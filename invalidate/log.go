package invalidate

import (
	"context"
	"time"
)

// A log orders the records of all processes. It lives in Redis or in the one process that may cache.
type log interface {
	// exchange does all that the request asks as one atomic step. It may run twice, or long after the caller
	// has given up.
	exchange(ctx context.Context, req *request) (*reply, error)
}

type request struct {
	process uint64
	cursor  Stamp
	records []record
	// declared asks for a lease of the given length on these slots.
	declared []slot
	lease    time.Duration
	// asked wants to know when other processes' leases on these slots end.
	asked []slot
	// proposal, if set, replaces the watch provided that its token is still expected.
	proposal *watch
	expected uint64
	// enlist asks for the process to be counted among those that use the log.
	enlist bool
	// retry says that the exchange before this one failed.
	retry bool
}

type reply struct {
	head Stamp
	now  logTime
	// ready is the end of the epoch's grace.
	ready logTime
	watch watch
	// lease is the length granted.
	lease time.Duration
	// leased answers request.asked.
	leased []logTime
	// records follow the cursor, or the snapshot if there is one, up to head.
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

// A watch says for what time the fence is known to have been down. Entries carry its token, so a new token
// voids them.
type watch struct {
	token       uint64
	from, until logTime
}
