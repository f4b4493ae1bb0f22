package connection

import (
	"time"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/statement"
	"github.com/cachedsql/cachedsql/invalidate"
)

// When PostgreSQL reloads its configuration, each session takes the new settings as its next statement begins.
// The poller sees that as it sees DDL. What follows keeps results from being stored under the old session until then.

// driftLife bounds how long that goes on if the server does not report the setting and the poller misses it.
const driftLife = time.Minute

// AgeSession comes before a query whose result is to be stored. It has an old session read again.
func (c *Conn) AgeSession(now invalidate.Instant) {
	if _, ok := c.link.(dialect.Drifter); ok && c.session.Age(now) > driftLife {
		c.unread, c.sets = c.unread|sqltext.Settings, nil
	}
}

// noticeDrift follows a statement. Changes that statements are known to have made are followed elsewhere.
func (c *Conn) noticeDrift(st *statement.Statement) {
	if d, ok := c.link.(dialect.Drifter); ok && c.unread == 0 && c.tx.changed == 0 && d.Drifted() {
		c.unread = sqltext.Settings | sqltext.Naming
		c.bindLiterals(st)
	}
}

// Drifted reports whether a query that had met no Obstacle may have run in another session than its key has.
func (c *Conn) Drifted() bool { return c.unread != 0 }
