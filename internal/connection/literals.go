package connection

import (
	"math"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
)

// PostgreSQL reads a literal such as '2020-01-01 05:00' when the statement is prepared, by the time zone and the
// formats of that moment, and pgx keeps every query prepared. So a connection that has sent such a query in two
// sessions may give the result of either in both.

// literalSessions has the hash of the session in which a connection has sent the queries that share a slot. That
// is zero if it has sent none, and severalSessions if there is no telling.
type literalSessions [math.MaxUint8 + 1]uint64

const severalSessions = 1

// bindLiterals is called before a statement is sent or prepared. st may be nil.
func (c *Conn) bindLiterals(st *statement.Statement) {
	if st == nil || st.LiteralSlot == 0 {
		return
	}
	if c.literals == nil {
		c.literals = new(literalSessions)
		if keeper, ok := c.link.(dialect.Keeper); ok {
			*keeper.Notes() = c.literals
		}
	}
	sent := c.session.Hash
	if c.unread != 0 || c.tx.changed&sqltext.Settings != 0 || c.literalsDiffer(st) {
		sent = severalSessions
	}
	c.literals[st.LiteralSlot] = sent
}

// literalsDiffer reports whether the connection may have read the statement's literals in another session.
func (c *Conn) literalsDiffer(st *statement.Statement) bool {
	if c.literals == nil {
		return false
	}
	sent := c.literals[st.LiteralSlot]
	return sent != 0 && sent != c.session.Hash
}
