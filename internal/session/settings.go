package session

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// allSettings stands for every setting, including those that decide what names mean.
const allSettings = sql.Settings | sql.Naming

// settings says how far the session that was last read from the server still holds.
type settings struct {
	// read is what the server last said. It is nil until then.
	read *dialect.Session
	// stale has the ways in which that may be out of date.
	stale sql.Effects
	// altered is set once the settings may differ from those of a new connection.
	altered bool

	// Some applications send the same SET statements at each checkout, and reading the session costs many times
	// what those do. sets has the statements since the last reading, provided that all of them set constants.
	// neutralSets is a run of such statements that has been seen to leave the session as it was.
	sets, neutralSets []string
}

// endsWithTx reports whether the effects are those of SET LOCAL, on a setting that names do not depend on. Nothing
// is cached in the rest of that transaction, so the session need not be read for it.
func endsWithTx(effects sql.Effects) bool { return effects&(sql.Local|sql.Naming) == sql.Local }

// SettingsRead records the session that the server has just described, or that a new connection is known to have.
// If unchanged is set, it is equal to the one before.
func (s *State) SettingsRead(read *dialect.Session, unchanged bool) {
	// What was read inside a transaction may include settings that end with it.
	altered := s.settings.altered || s.tx.undoable != 0
	next := settings{read: read, altered: altered}
	if unchanged {
		next.neutralSets = s.settings.sets
	}
	s.settings = next

	if read.Temporary {
		s.mayHaveTemporary = true
	}
	if read.ManualCommit && s.tx.status == dialect.TxIdle {
		s.tx.status = dialect.TxUnknown
	}
}

// MarkStale says that any setting may have changed, with no statement to tell of it.
func (s *State) MarkStale() {
	s.settings.stale = allSettings
	s.settings.sets = nil
}

// Stale reports whether the session may have changed since it was read.
func (s *State) Stale() bool { return s.settings.stale != 0 }

// NamesStale reports whether the meaning of names may have changed since the session was read.
func (s *State) NamesStale() bool { return s.settings.stale&sql.Naming != 0 }

// Exact reports whether the session that was read is the one in force, with no change by the open transaction.
func (s *State) Exact() bool { return s.settings.stale == 0 && s.tx.undoable == 0 }

// Altered reports whether the settings may differ from those of a new connection.
func (s *State) Altered() bool { return s.settings.altered }

// NeedsReading reports whether the session must be read again before the statement can be judged. If outdated is set,
// something outside the connection, such as DDL, may have changed what the settings mean. Reading is avoided where
// it can be: it costs a round trip, and can take the transaction's snapshot or wipe out warnings.
func (s *State) NeedsReading(st *sql.Statement, outdated bool) bool {
	stale := s.settings.stale
	if outdated {
		stale = allSettings
	}
	switch {
	case stale == 0 || s.tx.status == dialect.TxFailed:
		return false
	case st.Effects&sql.Recalls != 0 && st.Kind <= sql.Harmless && len(st.Tables) == 0:
		return false // It asks about the statement before, and nothing else.
	case st.Tx != sql.TxNone && s.tx.status == dialect.TxIdle:
		return true // It is better read now than inside the transaction.
	case st.Kind == sql.Harmless && len(st.Calls) == 0 && !strings.Contains(st.Text, `\`):
		return false // It means the same in every session.
	case stale&sql.Naming != 0:
		return true
	}
	// The other settings matter only to a query that could be cached.
	return st.Kind == sql.Read && s.tx.undoable == 0
}

// ConstantSet returns the value of Step.ConstantSet for a statement without arguments.
func ConstantSet(st *sql.Statement) string {
	onlySets := st.Kind == sql.Harmless && st.Tx == sql.TxNone && st.Effects&^sql.Naming == sql.Settings
	if !onlySets || len(st.Calls)+len(st.Tables) > 0 || strings.ContainsAny(st.Text, "@(") {
		return ""
	}
	return st.Text
}

// setsAfter returns what settings.sets is to be once the step has been sent.
func (s *State) setsAfter(step Step) []string {
	const longestRun = 8
	sets := s.settings.sets
	staleForOtherReasons := s.settings.stale != 0 && sets == nil
	if step.ConstantSet == "" || s.InTransaction() || s.openRows > 0 || staleForOtherReasons || len(sets) == longestRun {
		return nil
	}
	return append(sets, step.ConstantSet)
}

// recogniseSets takes the session to be as it was read, once a run of statements is complete that left it so before.
func (s *settings) recogniseSets(succeeded bool) {
	switch {
	case !succeeded:
		s.sets = nil
	case s.sets != nil && slices.Equal(s.sets, s.neutralSets):
		s.sets = nil
		s.stale = 0
	}
}
