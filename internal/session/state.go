// Package session is a state machine that follows one connection's transaction and settings from the statements
// that pass through it. It does no I/O: the engine reports events, and asks the server when the state says to.
//
// A statement that is sent causes these events, in this order:
//
//  1. ChangeToOpen says what must be opened in the log first. NotSent follows if that fails.
//  2. Sending comes just before the statement goes out.
//  3. RowsOpened and RowsClosed enclose the life of its rows, if it is a query.
//  4. Finished comes once the driver is done with it.
package session

import (
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// State is what is known of one connection. It is for one goroutine at a time.
type State struct {
	// hooked is set if the connector may run the user's code on each connection, where no statement is seen.
	hooked bool

	tx       transaction
	settings settings

	// mayHaveTemporary is set if the connection may have temporary tables. shadowed remembers, for each relation
	// that the server has been asked about since, whether one of them hides it.
	mayHaveTemporary bool
	shadowed         map[catalog.Name]bool

	// tablesLocked is set under LOCK TABLES.
	tablesLocked bool
	// nextTxSet is set while a SET TRANSACTION may be waiting for the next transaction to use it up.
	nextTxSet bool
	// openRows counts the results that are still being read from the server.
	openRows int
}

// A Step is a statement as the state machine sees it, with the effects of the routines that it calls.
type Step struct {
	Kind    sql.Kind
	Tx      sql.Tx
	Effects sql.Effects
	// Immediate is set if its writes become visible before the transaction commits.
	Immediate bool
	// Isolation is what BeginTx asked for.
	Isolation Isolation
	// ConstantSet is the statement's text if all that it does is to give settings constant values.
	ConstantSet string
}

// New returns the state of a connection that has run nothing.
func New(hooked bool) State {
	return State{hooked: hooked, mayHaveTemporary: hooked, tx: transaction{status: dialect.TxIdle}}
}

// Dialed follows the making of the real connection.
func (s *State) Dialed() {
	if s.hooked {
		s.tx.status = dialect.TxUnknown // A hook may have begun a transaction.
	}
}

// HookRan follows a reset in which the user's code may have sent anything.
func (s *State) HookRan() {
	s.Sending(Step{Effects: allSettings | sql.Temporary})
	s.tx.status = dialect.TxUnknown
}

// Disconnected follows the loss of the real connection, which takes along all that was done on it.
func (s *State) Disconnected() {
	if s.settings.altered {
		s.MarkStale()
	}
	s.settings.altered = false
	s.settings.sets = nil
	s.mayHaveTemporary = s.hooked
	s.shadowed = nil
	s.tablesLocked = false
	s.nextTxSet = false
}

// Untracked comes before a statement that could not be analysed, and so may do anything to the connection.
func (s *State) Untracked() {
	s.settings.altered = true
	s.mayHaveTemporary = true
	s.tx = transaction{status: dialect.TxUnknown, undoable: allSettings}
}

// Sending records a statement's effects. They count from now on, since a statement that fails may have had them.
func (s *State) Sending(step Step) {
	if step.Kind == sql.Read || step.Kind == sql.Write {
		s.tx.snapshotDue = false
	}
	if step.Effects == 0 {
		return
	}
	s.settings.sets = s.setsAfter(step)
	if step.Effects&sql.Settings != 0 && !endsWithTx(step.Effects) {
		s.settings.stale |= step.Effects & allSettings
		s.settings.altered = true
	}
	if step.Effects&sql.Temporary != 0 {
		s.mayHaveTemporary = true
		s.shadowed = nil
		// Temporary views and triggers count among the settings.
		s.settings.stale |= allSettings
		s.settings.altered = true
	}
	if step.Effects&sql.LocksTables != 0 {
		s.tablesLocked = true
	}
}

// RowsOpened comes before a query is sent. It returns the step to give to Finished.
func (s *State) RowsOpened(step Step) Step {
	s.openRows++
	if step.Tx != sql.TxNone {
		// Other statements may run before these rows are closed, and may move the transaction on.
		step.Tx = sql.TxUnclear
		s.tx.loseTrack()
	}
	return step
}

// RowsClosed follows the closing of a query's rows, or its failure.
func (s *State) RowsClosed() { s.openRows-- }

// Finished follows a statement that has ended.
func (s *State) Finished(step Step, succeeded bool) {
	s.settings.recogniseSets(succeeded)
	if succeeded && step.Effects&(sql.LocksTables|sql.UnlocksTables) == sql.UnlocksTables {
		s.tablesLocked = false
	}
	s.advanceTx(step, succeeded)

	// Which statement uses up SET TRANSACTION depends on the tables' engines. Only a BEGIN is sure to.
	if step.Tx == sql.TxBegin && succeeded {
		s.nextTxSet = false
	}
	if step.Effects&sql.NextTx != 0 {
		s.nextTxSet = true
	}
}

// HasOpenRows reports whether a result is still being read, so that the connection can take no other query.
func (s *State) HasOpenRows() bool { return s.openRows > 0 }

// Restricted reports whether the server might refuse a query, or run it differently, because of open rows, LOCK
// TABLES or a SET TRANSACTION that is waiting.
func (s *State) Restricted() bool { return s.openRows > 0 || s.tablesLocked || s.nextTxSet }

// MayHaveTemporary reports whether the connection may have temporary tables.
func (s *State) MayHaveTemporary() bool { return s.mayHaveTemporary }

// Shadowed reports whether a temporary table hides the relation, if that is known.
func (s *State) Shadowed(name catalog.Name) (shadowed, known bool) {
	shadowed, known = s.shadowed[name]
	return shadowed, known
}

// LearnShadowed records the server's answer to what Shadowed did not know.
func (s *State) LearnShadowed(name catalog.Name, shadowed bool) {
	if s.shadowed == nil {
		s.shadowed = map[catalog.Name]bool{}
	}
	s.shadowed[name] = shadowed
}
