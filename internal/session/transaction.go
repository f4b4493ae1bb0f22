package session

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A transaction is what is known of the one on a connection, however it began. Its status moves like this:
//
//	idle     BEGIN                          open
//	any      COMMIT or ROLLBACK             idle, or unknown if the session may not commit by itself
//	not idle an error                       unknown, since the server may or may not have rolled back
//	any      what may begin or commit       unknown
//	any      the server is asked            idle, open or failed, as it says
//
// While the status is unknown, each write is treated both ways: it is opened as if it committed by itself, and kept
// for a commit to come.
type transaction struct {
	status dialect.TxStatus
	// readCommitted is set if each query sees the latest commits, as a hit does.
	readCommitted bool
	// pending has the writes that a commit would make visible.
	pending invalidate.Change
	// undoable has the effects on the session that a rollback or the end of the transaction may take back.
	undoable sql.Effects
	// snapshotDue is set after a hit, until a query has reached the server.
	snapshotDue bool
}

// Isolation is the level that a transaction is begun at.
type Isolation uint8

// The levels, as far as the cache tells them apart.
const (
	DefaultIsolation Isolation = iota
	ReadCommitted
	OtherIsolation
)

// TxStatus returns where the connection stands in a transaction.
func (s *State) TxStatus() dialect.TxStatus { return s.tx.status }

// InTransaction reports whether the connection may be in one.
func (s *State) InTransaction() bool { return s.tx.status != dialect.TxIdle }

// LearnTxStatus records what the driver or the server says.
func (s *State) LearnTxStatus(status dialect.TxStatus) {
	s.tx.status = status
	if status == dialect.TxIdle {
		s.endTx()
	}
}

// SeesCommitted reports whether a query of the tables gives just what has been committed, as a hit would.
func (s *State) SeesCommitted(tables []invalidate.Tag) bool {
	t := &s.tx
	if t.status == dialect.TxIdle {
		return true
	}
	if t.status != dialect.TxOpen || !t.readCommitted || t.undoable != 0 || t.pending.Extent > invalidate.Tagged {
		return false
	}
	return !slices.ContainsFunc(tables, func(table invalidate.Tag) bool { return slices.Contains(t.pending.Tables, table) })
}

// SchemaPending reports whether the transaction has DDL that is not committed.
func (s *State) SchemaPending() bool { return s.tx.pending.Extent == invalidate.Schema }

// Hit follows a query that was answered from the cache.
func (s *State) Hit() { s.tx.snapshotDue = s.InTransaction() }

// NeedsSnapshot reports whether a query must reach the server before the step does. A transaction's mode can be
// changed only before its first query, and the server has not seen the queries that were hits.
func (s *State) NeedsSnapshot(step Step) bool {
	maySetMode := step.Tx == sql.TxUnclear || step.Effects&sql.Settings != 0
	return s.tx.snapshotDue && maySetMode
}

// CanWrapInTx reports whether a transaction round a query would go unnoticed. Beginning one ends LOCK TABLES, and
// leaves nothing of the statement before to ask about.
func (s *State) CanWrapInTx(st *sql.Statement) bool {
	return !s.InTransaction() && s.openRows == 0 && !s.tablesLocked && st.Effects&sql.Recalls == 0
}

// ChangeToOpen adds a statement's change to its transaction. It returns all that may become visible when the
// statement runs, as a copy that the caller owns.
func (s *State) ChangeToOpen(step Step, change *invalidate.Change) (visible invalidate.Change) {
	s.tx.pending.Add(change)
	inTx := s.tx.status == dialect.TxOpen || s.tx.status == dialect.TxFailed
	switch {
	case step.Tx == sql.TxRollback:
	case step.Tx != sql.TxNone:
		visible.Add(&s.tx.pending) // It may commit.
	case change.Extent == invalidate.Nothing:
	case !inTx:
		visible.Add(&s.tx.pending)
	case step.Immediate:
		visible.Add(change)
	}
	return visible
}

// NotSent follows ChangeToOpen if the change could not be opened.
func (s *State) NotSent() {
	if !s.InTransaction() {
		s.endTx()
	}
}

// DatabaseChanged says that the connection has turned out to be on another database than was thought. The tags of
// the pending writes came from the wrong catalog, so those writes now count for every table.
func (s *State) DatabaseChanged() {
	if s.tx.pending.Extent != invalidate.Nothing {
		s.tx.pending.Add(&invalidate.Change{Extent: invalidate.AllRows})
	}
}

func (s *State) advanceTx(step Step, succeeded bool) {
	t := &s.tx
	if s.InTransaction() || step.Tx != sql.TxNone {
		t.undoable |= step.Effects & (allSettings | sql.Local | sql.Temporary)
	}
	if step.Kind == sql.Harmless {
		s.undo() // It may have rolled back to a savepoint.
	}

	switch {
	case step.Tx == sql.TxNone && t.status == dialect.TxIdle:
		s.endTx() // The statement was a transaction of its own.
	case !succeeded || step.Tx == sql.TxUnclear:
		t.loseTrack()
	case step.Tx == sql.TxBegin:
		t.readCommitted = t.status == dialect.TxIdle && s.beginsReadCommitted(step.Isolation)
		t.status = dialect.TxOpen
	case step.Tx == sql.TxCommit || step.Tx == sql.TxRollback:
		s.endTx()
		t.status = dialect.TxIdle
		if s.Stale() || s.settings.read.ManualCommit {
			t.status = dialect.TxUnknown
		}
	case t.status == dialect.TxFailed:
		t.loseTrack() // Only a rollback to a savepoint succeeds in a failed transaction.
	}
}

func (s *State) beginsReadCommitted(level Isolation) bool {
	if level == DefaultIsolation {
		return s.settings.read.ReadCommitted && !s.Stale() && !s.nextTxSet
	}
	return level == ReadCommitted && s.settings.read.Levels
}

func (t *transaction) loseTrack() {
	t.status = dialect.TxUnknown
	t.readCommitted = false
}

// undo marks as stale what the transaction has changed, since that may have been taken back.
func (s *State) undo() {
	undoable := s.tx.undoable
	// After SET LOCAL alone the session is again as it was read, unless it was read in between.
	if !endsWithTx(undoable) || s.settings.altered {
		s.settings.stale |= undoable & allSettings
	}
	if undoable&sql.Temporary != 0 {
		s.shadowed = nil
		s.settings.stale |= allSettings
	}
}

func (s *State) endTx() {
	s.undo()
	s.tx = transaction{status: s.tx.status}
}
