package invalidate

import (
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// Processes rely on each other to keep to these periods, so the first group is part of the log's format.
const (
	// maxLease is the longest that a lease from Redis lasts.
	maxLease = 10 * time.Millisecond
	// shortGrace is how long a log that nobody has seen before stays untrusted, and how long the owner lock
	// counts once confirmed. A writer confirms its opens several times within it.
	shortGrace = 150 * time.Millisecond
	// longGrace follows the loss of a log. A writer that lost Redis at the same time is fenced by its end.
	longGrace = 2500 * time.Millisecond
	// watchPeriod is how long one sight of the lowered fence is trusted.
	watchPeriod = time.Second
	// fenceWait is how long a fence is up before a write goes behind it.
	fenceWait = watchPeriod + watchPeriod/10
	// fenceLife is how long a writer relies on a confirmation of its fence.
	fenceLife = watchPeriod * 3 / 4
	// fenceEcho is how long a fence counts after it was last seen: its writer may not know yet that it fell.
	fenceEcho = watchPeriod * 3 / 2
	// openLife is how long an open lasts unless it is renewed.
	openLife = 30 * time.Second
)

const (
	// A lease lasts at least busyLease while writes keep coming, and otherwise quietLease.
	busyLease, quietLease = time.Millisecond, 4 * time.Millisecond
	// briefWrite is how long after it became known a write is expected to end soon.
	briefWrite = 2 * maxLease
	// tick paces all background work, and is the heartbeat of a process with open writes.
	tick = shortGrace / 3
	// slowTick paces the watch, the fence and the attempts to reach a log that is down.
	slowTick = 200 * time.Millisecond
	// enlistPace is how often a busy process asks to be counted.
	enlistPace = 2 * time.Second
	// readWait is the longest that a read waits for the log before it goes to the database.
	readWait = 80 * time.Millisecond
	// exchangeWait is how long an exchange may take before the log counts as down.
	exchangeWait = 400 * time.Millisecond
	// callLimit ends a call that nobody waits for any more. It is long enough to set up a connection.
	callLimit = 3 * time.Second
)

// logTime is a reading of the log's clock. It is never compared with a process's own.
type logTime time.Duration

// An anchor ties the two clocks together: the log's read now at some moment between sent and received.
type anchor struct {
	sent, received clock.Instant
	now            logTime
}

func (a anchor) earliest(at clock.Instant) logTime { return a.now + logTime(at-a.received) }
func (a anchor) latest(at clock.Instant) logTime   { return a.now + logTime(at-a.sent) }
