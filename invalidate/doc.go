// Package invalidate decides whether a cached result is still what the database would answer.
//
// Writers put an open record in a shared log before a change can show, and a close record after. Readers
// follow the log under short leases, which writers wait out. A result is stamped with the log position known
// before its query was sent, and is valid while none of its tags has an open write or a later record. A writer
// that cannot reach the log raises a fence in the database, which readers watch. docs/consistency.md has the
// whole protocol.
//
// Applications do not use this package directly.
package invalidate
