package testenv

import "testing"

// StartPostgreSQLNext starts a private server of a newer PostgreSQL with more arguments.
func StartPostgreSQLNext(t testing.TB, args ...string) *Server {
	t.Helper()
	return postgresNext.startPrivate(t, args)
}
