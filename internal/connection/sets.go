package connection

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// Some applications send the same SET statements at each checkout, and reading the session costs many times what
// they do. Once a run of them has been seen to leave the session as it was, it is not read after that run again.

const longestSets = 8

// setsWith returns what c.sets is to be once the call has run, or nil if the call does more than set constants,
// or if something else has left the session unread.
func (c *Conn) setsWith(q *Call) []string {
	st := q.Statement
	if st.Effects&^sqltext.Naming != sqltext.Settings || st.Kind != sqltext.Harmless || st.Tx != sqltext.TxNone ||
		len(q.Args)+len(st.Calls)+len(st.Tables) > 0 || strings.ContainsAny(st.Text, "@(") ||
		c.tx.status != dialect.TxIdle || c.streams > 0 || c.unread != 0 && c.sets == nil || len(c.sets) == longestSets {
		return nil
	}
	return append(c.sets, st.Text)
}

// settleSets follows a statement that has ended with err.
func (c *Conn) settleSets(err error) {
	switch {
	case err != nil:
		c.sets = nil
	case c.sets != nil && slices.Equal(c.sets, c.session.Sets):
		c.sets, c.unread = nil, 0
	}
}
