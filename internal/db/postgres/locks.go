package postgres

import (
	"context"
	"errors"
	"fmt"
)

// Both locks are advisory locks with two keys, which the server keeps apart for each database.
const (
	lockClass = 0x63616368 // "cach"
	ownerLock = 1
	fenceLock = 2
)

// lockPreamble opens each script, so that the account's defaults neither cut it short nor give it a lasting snapshot.
const lockPreamble = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; `

// disableTimeouts turns off those of the limits on idleness and age that the server has. It takes whether that is
// for the transaction only.
const disableTimeouts = `SELECT pg_catalog.set_config(name, '0', %t)
	FROM pg_catalog.unnest('{idle_session_timeout, idle_in_transaction_session_timeout, transaction_timeout}'::pg_catalog.text[]) name
	WHERE pg_catalog.current_setting(name, true) IS NOT NULL; `

// lockState is what a link knows about its locks.
//
// On a direct connection they belong to the session. Behind a pooler the session is ours only while a
// transaction is open, so they belong to one that stays open. Either way a marker setting is given the
// same lifetime, and reading it confirms a lock without taking it again or listing the server's locks.
type lockState struct {
	database string // the database's OID; empty before first use
	direct   bool
	held     [fenceLock + 1]bool
}

func (s *lockState) inTransaction() bool {
	return !s.direct && (s.held[ownerLock] || s.held[fenceLock])
}

func (l *Link) prepareLocks(ctx context.Context) error {
	if l.locks.database != "" {
		return nil
	}
	row, err := l.queryRow(ctx, 2, `SELECT oid, pg_catalog.pg_backend_pid() FROM pg_catalog.pg_database
		WHERE pg_catalog.nameeq(datname, pg_catalog.current_database())`)
	if err != nil {
		return err
	}
	l.locks.database = row[0]
	// A pooler makes up the process ID that it announces.
	l.locks.direct = row[1] == fmt.Sprint(l.conn.PID())
	if l.locks.direct {
		_, err = l.conn.Run(ctx, lockPreamble+fmt.Sprintf(disableTimeouts, false))
	}
	return err
}

// hold takes a lock if it can do so at once, or confirms one that it took before. The mode ends the name of
// the server's function.
func (l *Link) hold(ctx context.Context, lock int, mode string) (bool, error) {
	if err := l.prepareLocks(ctx); err != nil {
		return false, err
	}
	s := &l.locks
	if s.held[lock] {
		held, err := l.conn.Run(ctx, lockPreamble+`SELECT WHERE pg_catalog.texteq(pg_catalog.current_setting('cachedsql.locks', true), 'held')`)
		if err == nil && !held {
			err = errors.New("the connection no longer leads to the session that took the advisory lock")
		}
		return held, err
	}

	script := lockPreamble + "SET cachedsql.locks = held; SELECT WHERE pg_catalog.pg_try_advisory_lock"
	if !s.direct {
		script = "BEGIN; " + lockPreamble + fmt.Sprintf(disableTimeouts, true) +
			"SET LOCAL cachedsql.locks = held; SELECT WHERE pg_catalog.pg_try_advisory_xact_lock"
	}
	held, err := l.conn.Run(ctx, fmt.Sprintf("%s%s(%d, %d)", script, mode, lockClass, lock))
	s.held[lock] = held
	if err == nil && !s.direct && !s.inTransaction() {
		_, err = l.conn.Run(ctx, "ROLLBACK") // gives the pooler its connection back
	}
	return held, err
}

// Own implements [invalidate.Locks].
func (l *Link) Own(ctx context.Context) (bool, error) { return l.hold(ctx, ownerLock, "") }

// Raise has no use for the schema: a connection reaches one database, and the fence covers all of it.
func (l *Link) Raise(ctx context.Context, _ string) error {
	held, err := l.hold(ctx, fenceLock, "_shared")
	if err == nil && !held {
		err = fmt.Errorf("another program has taken advisory lock (%d, %d) exclusively", lockClass, fenceLock)
	}
	return err
}

// Raised implements [invalidate.Locks].
func (l *Link) Raised(ctx context.Context) (bool, error) { return l.taken(ctx, fenceLock) }

// Owned implements [dialect.OwnerChecker].
func (l *Link) Owned(ctx context.Context) (bool, error) { return l.taken(ctx, ownerLock) }

func (l *Link) taken(ctx context.Context, lock int) (bool, error) {
	if err := l.prepareLocks(ctx); err != nil {
		return false, err
	}
	return l.conn.Run(ctx, lockPreamble+fmt.Sprintf(`SELECT FROM pg_catalog.pg_locks
		WHERE pg_catalog.texteq(locktype, 'advisory') AND pg_catalog.oideq(database, '%s')
			AND pg_catalog.oideq(classid, '%d') AND pg_catalog.oideq(objid, '%d') AND pg_catalog.int2eq(objsubid, '2')
		LIMIT 1`, l.locks.database, lockClass, lock))
}

// Release also ends the session.
func (l *Link) Release(ctx context.Context) error {
	state := l.locks
	l.locks = lockState{}
	if state.database == "" {
		return nil
	}
	script := "ROLLBACK"
	if state.direct {
		script = lockPreamble + "SELECT pg_catalog.pg_advisory_unlock_all()"
	}
	_, err := l.conn.Run(ctx, script)
	// A connector over a pool would hand this session to the application, with its limits turned off.
	return errors.Join(err, l.conn.Disconnect(ctx))
}
