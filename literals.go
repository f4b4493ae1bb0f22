package cachedsql

import (
	"hash/maphash"
	"math"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// PostgreSQL reads a literal such as '2020-01-01 05:00' when the statement is prepared, by the time zone and the
// formats of that moment, and pgx keeps every query prepared. So a connection that has sent such a query in two
// sessions may give the result of either in both.

// literalSessions has the hash of the session in which a connection has sent the queries that share a slot. That
// is zero if it has sent none, and severalSessions if there is no telling.
type literalSessions [math.MaxUint8 + 1]uint64

const severalSessions = 1

// literalSlot is zero unless the statement is a query with a literal that settings may give another meaning.
func literalSlot(st *sqltext.Statement) uint8 {
	if st.Kind != sqltext.Read {
		return 0
	}
	lexer := sqltext.NewLexer(st.Text, st.Syntax)
	for token := lexer.Next(); token.Kind != sqltext.End; token = lexer.Next() {
		if token.Kind == sqltext.String && strings.ContainsAny(token.Text, `0123456789\`) {
			return 1 + uint8(maphash.String(seed, st.Text)%math.MaxUint8)
		}
	}
	return 0
}

// bindLiterals is called before a statement is sent or prepared. st may be nil.
func (c *conn) bindLiterals(st *statement) {
	if st == nil || st.literalSlot == 0 {
		return
	}
	if c.literals == nil {
		c.literals = new(literalSessions)
	}
	sent := c.session.hash
	if c.unread != 0 || c.tx.changed&sqltext.Settings != 0 || c.literalsDiffer(st) {
		sent = severalSessions
	}
	c.literals[st.literalSlot] = sent
}

// literalsDiffer reports whether the connection may have read the statement's literals in another session.
func (c *conn) literalsDiffer(st *statement) bool {
	if c.literals == nil {
		return false
	}
	sent := c.literals[st.literalSlot]
	return sent != 0 && sent != c.session.hash
}
