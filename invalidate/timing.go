package invalidate

import "time"

// Processes rely on each other to keep to these periods, so they are part of the log's format.
const (
	// maxLease is the longest that a lease from Redis lasts.
	maxLease = 10 * time.Millisecond
	// shortGrace is how long a log that nobody has seen before stays untrusted, so that writers can open their
	// writes in it. It is also how long the owner lock can be relied on after it was confirmed.
	shortGrace = 150 * time.Millisecond
	// longGrace is how long a log stays untrusted when it replaces one that was lost. By its end, a writer that
	// lost Redis at the same time has raised the fence.
	longGrace = 2500 * time.Millisecond
	// watchPeriod is how long readers rely on one check that found the fence down.
	watchPeriod = time.Second
	// fenceWait is how long a fence must be up before a write goes behind it. It outlasts every earlier check.
	fenceWait = watchPeriod + watchPeriod/10
	// fenceLife is how long a writer relies on one confirmation that its fence is up.
	fenceLife = watchPeriod * 3 / 4
	// fenceLinger is how long readers heed a fence after they last saw it. Its writer may not know yet that it fell.
	fenceLinger = watchPeriod * 3 / 2
	// openLife is how long an open lasts unless it is renewed.
	openLife = 30 * time.Second
)

// These periods affect only the process that uses them.
const (
	// A lease lasts at least busyLease while writes keep coming, and otherwise at least quietLease.
	busyLease, quietLease = time.Millisecond, 4 * time.Millisecond
	// briefWrite is the age up to which a write is expected to end soon.
	briefWrite = 2 * maxLease
	// tick paces all background work, and is the heartbeat of a process with open writes.
	tick = shortGrace / 3
	// slowTick paces the watch, the fence and the attempts to reach a log that is down.
	slowTick = 200 * time.Millisecond
	// registerEvery is how often a busy process asks to be counted among those that use the log.
	registerEvery = 2 * time.Second
	// readWait is the longest that a read waits for the log before it goes to the database.
	readWait = 80 * time.Millisecond
	// exchangeWait is how long an exchange may take before the log counts as down.
	exchangeWait = 400 * time.Millisecond
	// callLimit ends a call that nobody waits for any more. It is long enough to set up a connection.
	callLimit = 3 * time.Second
)
