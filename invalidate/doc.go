// Package invalidate decides whether a cached result is still what the database would answer.
//
// Writers put an open record in a shared log before a change can become visible, and a close record afterwards.
// Readers follow the log under short leases, which writers wait out. A result is stamped with the log position known
// before its query was sent, and is valid while none of its tags has an open write or a later record. A writer
// that cannot reach the log raises a fence in the database, which readers watch. docs/consistency.md has the
// whole protocol.
//
// Applications do not use this package directly.
//
// # One read
//
//  1. [Tracker.Lease] (lease.go) returns at once if the process holds leases on the tables. Otherwise it joins an
//     exchange with the log (exchange.go), whose reply updates the view (view.go) and then grants the leases.
//  2. If there is an entry, [Tracker.Valid] (stamp.go) compares its [Dependencies] with the view.
//  3. If not, [Tracker.Stamp] notes the log's position, the caller runs its query, and [Tracker.Track] records
//     the stamp and the tags in the new entry.
//
// # One write
//
//  1. [Tracker.Open] (write.go) adds the write to the process's set (writeset.go), and joins an exchange. That sends
//     the open record, and brings back the time at which other processes' leases end.
//  2. Open sleeps until then. If the log is down, it raises the fence and waits for that instead (fence.go). If the
//     table has a standing open (standing.go), it skips both steps.
//  3. The caller runs its statement, and [Write.Close] queues the close record for the next exchange.
//
// The log itself is in log.go, with one implementation in Redis (log_redis.go, exchange.lua and decode.go) and one
// in the process (log_local.go).
package invalidate
