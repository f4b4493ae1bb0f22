package cachedpgx

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// link sends its statements below pgx's statement cache and tracer where it can. It never names a prepared
// statement, so that a transaction pooler may move it from one server connection to another.
type link struct {
	conn driver.Conn
	pgx  *pgx.Conn // nil if another driver's wrapper hides it

	locks lockState
	// known is set once the session has been read, and furnished if it then had a login trigger's temporary tables.
	known, furnished bool
	// reported is as of the latest Session.
	reported reportedValues
}

// query runs one statement in one round trip, and returns its cells as text, with NULL as the empty string.
func (l *link) query(ctx context.Context, text string, args ...string) ([][]string, error) {
	if l.pgx == nil {
		values := []driver.Value{pgx.QueryExecModeExec}
		for _, arg := range args {
			values = append(values, arg)
		}
		return dialect.Query(ctx, l.conn, text, values...)
	}
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = []byte(arg)
	}
	result := l.pgx.PgConn().ExecParams(ctx, text, params, nil, nil, nil).Read()
	table := make([][]string, len(result.Rows))
	for i, row := range result.Rows {
		for _, cell := range row {
			table[i] = append(table[i], string(cell))
		}
	}
	return table, result.Err
}

// queryRow is query for a statement that gives one row of the given width.
func (l *link) queryRow(ctx context.Context, width int, text string, args ...string) ([]string, error) {
	table, err := l.query(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	if len(table) != 1 || len(table[0]) != width {
		return nil, errors.New("the server does not answer as PostgreSQL does")
	}
	return table[0], nil
}

// run sends a script and reports whether its last statement found a row. It uses the simple protocol, since
// the portal of the extended one would keep a snapshot for as long as a transaction stays open.
func (l *link) run(ctx context.Context, script string) (bool, error) {
	if l.pgx != nil {
		results, err := l.pgx.PgConn().Exec(ctx, script).ReadAll()
		return err == nil && len(results) > 0 && len(results[len(results)-1].Rows) > 0, err
	}
	execer, ok := l.conn.(driver.ExecerContext)
	if !ok {
		return false, errors.New("the inner connection has no ExecContext")
	}
	result, err := execer.ExecContext(ctx, script, nil)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (l *link) TxStatus(context.Context) dialect.TxStatus {
	// The status is that of the last complete exchange, which says nothing about one that was cut short.
	if !l.idle() {
		return dialect.TxUnknown
	}
	switch l.pgx.PgConn().TxStatus() {
	case 'I':
		return dialect.TxIdle
	case 'T':
		return dialect.TxOpen
	case 'E':
		return dialect.TxFailed
	}
	return dialect.TxUnknown
}

// idle reports whether the server is known to be waiting for the next statement.
func (l *link) idle() bool {
	return l.pgx != nil && !l.pgx.IsClosed() && !l.pgx.PgConn().IsBusy()
}

func (l *link) Alive() bool {
	if validator, ok := l.conn.(driver.Validator); ok && !validator.IsValid() {
		return false
	}
	return l.pgx == nil || !l.pgx.IsClosed()
}

func (l *link) Settled(err error) bool {
	// pgx gives ErrBadConn only when it has sent nothing.
	if l.idle() || pgconn.SafeToRetry(err) || errors.Is(err, driver.ErrBadConn) {
		return true
	}
	// Class 08 is how a pooler says that it has lost the server, which may still be running the statement.
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(refusal.Code, "08")
}

func (l *link) Reset(ctx context.Context) (bool, error) {
	resetter, ok := l.conn.(driver.SessionResetter)
	if !ok {
		return false, nil
	}
	if !l.idle() {
		return true, resetter.ResetSession(ctx)
	}
	frontend := l.pgx.PgConn().Frontend()
	if tracer := private(reflect.ValueOf(frontend), "tracer"); !tracer.IsValid() || !tracer.IsZero() {
		return true, resetter.ResetSession(ctx) // There is room for one tracer, and the user's stays.
	}
	var watch sendWatch
	frontend.Trace(&watch, pgproto3.TracerOptions{SuppressTimestamps: true})
	err := resetter.ResetSession(ctx)
	if l.pgx.IsClosed() {
		return true, err // the frontend now belongs to the goroutine that says goodbye to the server
	}
	frontend.Untrace()
	return watch.sent.Load(), err
}

// sendWatch is given one line of pgx's protocol trace at a time, and notes any that is neither a ping nor
// from the server. Should the format change, every reset counts as a change.
type sendWatch struct{ sent atomic.Bool }

func (w *sendWatch) Write(line []byte) (int, error) {
	if !bytes.HasPrefix(line, []byte("B\t")) && string(line) != "F\tQuery\t13\t \"-- ping\"\n" {
		w.sent.Store(true)
	}
	return len(line), nil
}
