package session

// Literals follows the sessions in which one server connection has prepared queries with literals that depend on
// settings. PostgreSQL reads a literal such as '2020-01-01 05:00' when the query is prepared, by the time zone and
// the formats of that moment, and the driver keeps the query prepared. So a connection that has sent it in two
// sessions may give the result of either in both.
//
// Queries and sessions are given as hashes. Queries may share a slot, which costs only caching. A slot has the hash
// of the one session in which its queries were sent, or else notSent or severalSessions.
type Literals [256]uint64

const (
	notSent = iota
	severalSessions
)

// Sent comes before a query is sent or prepared. Unless exact is set, the session may not be the one in force.
func (l *Literals) Sent(query, session uint64, exact bool) {
	if !exact || l.Differ(query, session) {
		session = severalSessions
	}
	l[query%uint64(len(l))] = session
}

// Differ reports whether the server may have read the query's literals in another session.
func (l *Literals) Differ(query, session uint64) bool {
	sent := l[query%uint64(len(l))]
	return sent != notSent && sent != session
}
