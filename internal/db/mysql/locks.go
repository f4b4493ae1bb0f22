package mysql

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
)

var errLockInterrupted = errors.New("GET_LOCK was interrupted")

// lockName returns a quoted name. Names are server-wide, at most 64 characters long, and on MySQL blind to
// letter case, hence the digest.
func (l *Link) lockName(purpose, schema string) string {
	if schema == "" {
		schema = l.server.home
	}
	sum := sha256.Sum256([]byte(l.server.fold(schema)))
	return fmt.Sprintf("'cachedsql.%s.%x'", purpose, sum[:16])
}

// take gets a lock unless the connection has it already: GET_LOCK would count each call.
func take(name, seconds string) string {
	return "IF(IS_USED_LOCK(" + name + ") = CONNECTION_ID(), 1, GET_LOCK(" + name + ", " + seconds + "))"
}

// ask evaluates a condition on locks.
func (l *Link) ask(ctx context.Context, condition string) (bool, error) {
	rows, err := l.conn.Query(ctx, "SELECT "+condition)
	if err != nil {
		return false, err
	}
	if len(rows) != 1 || rows[0][0] == "" {
		return false, errLockInterrupted
	}
	return rows[0][0] == "1", nil
}

// Own implements [invalidate.Locks].
func (l *Link) Own(ctx context.Context) (bool, error) {
	if err := l.configure(ctx); err != nil {
		return false, err
	}
	return l.ask(ctx, take(l.lockName("owner", ""), "0"))
}

// Raise queues for the fence if another connection has it, since these servers have no shared locks.
func (l *Link) Raise(ctx context.Context, schema string) error {
	if err := l.configure(ctx); err != nil {
		return err
	}
	name := l.lockName("fence", schema)
	held, err := l.ask(ctx, take(name, "0"))
	if held || err != nil {
		return err
	}
	queue := take(name, "0.25")
	if !l.server.mariaDB {
		// MySQL waits for whole seconds only.
		queue = "/*+ MAX_EXECUTION_TIME(250) */ " + take(name, "1")
	}
	_, err = l.ask(ctx, queue)
	switch {
	case isError(err, erQueryTimeout):
		return nil
	case isError(err, erLockDeadlock, erUserLockDeadlock):
		// The holder is waiting for another fence that this connection holds, so both are up. The pause keeps
		// the caller from spinning.
		return l.exec(ctx, "DO SLEEP(0.01)")
	}
	return err
}

// Raised implements [invalidate.Locks].
func (l *Link) Raised(ctx context.Context) (bool, error) { return l.taken(ctx, "fence") }

// Owned implements [dialect.OwnerChecker].
func (l *Link) Owned(ctx context.Context) (bool, error) { return l.taken(ctx, "owner") }

// taken reports whether any connection has one of the home database's locks.
func (l *Link) taken(ctx context.Context, purpose string) (bool, error) {
	if err := l.configure(ctx); err != nil {
		return false, err
	}
	return l.ask(ctx, "IS_USED_LOCK("+l.lockName(purpose, "")+") IS NOT NULL")
}

// Release implements [invalidate.Locks].
func (l *Link) Release(ctx context.Context) error {
	return l.exec(ctx, "DO RELEASE_ALL_LOCKS()")
}
