package cachedpgx

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	pgdb "github.com/cachedsql/cachedsql/internal/db/postgres"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// link adds the driver's half to the database's, and is the DriverConn that that half uses. Where it can, it sends
// statements below pgx's statement cache and tracer.
type link struct {
	*pgdb.Link
	dialect.LinkDefaults
	// pgx is nil if another driver's wrapper hides it.
	pgx *pgx.Conn
	// reported is as of the latest Session.
	reported reportedValues
}

func (pgxDialect) Link(conn driver.Conn, _ dialect.Settings) dialect.Link {
	l := &link{LinkDefaults: dialect.LinkDefaults{Dialled: conn}}
	l.Link = pgdb.NewLink(l)
	if inner, ok := dialect.Unwrap[stdlib.Conn](l.LinkDefaults).(*stdlib.Conn); ok {
		l.pgx = inner.Conn()
		l.ObserveSettings(fmt.Sprint(l.pgx.Config().RuntimeParams), nil)
	}
	return l
}

// Query takes one round trip.
func (l *link) Query(ctx context.Context, text string, args ...string) ([][]string, error) {
	if l.pgx == nil {
		values := []driver.Value{pgx.QueryExecModeExec}
		for _, arg := range args {
			values = append(values, arg)
		}
		return dialect.Query(ctx, l.Dialled, text, values...)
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

// Run relies on pgx to use the simple protocol for an Exec without arguments.
func (l *link) Run(ctx context.Context, script string) (bool, error) {
	if l.pgx != nil {
		results, err := l.pgx.PgConn().Exec(ctx, script).ReadAll()
		return err == nil && len(results) > 0 && len(results[len(results)-1].Rows) > 0, err
	}
	execer, ok := l.Dialled.(driver.ExecerContext)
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

func (l *link) PID() uint32 {
	if l.pgx == nil {
		return 0
	}
	return l.pgx.PgConn().PID()
}

func (l *link) Disconnect(ctx context.Context) error {
	if l.pgx == nil {
		return nil
	}
	return l.pgx.Close(ctx)
}

// reportedSettings are those that the server sends whenever they change; search_path from version 18.
var reportedSettings = [...]string{"TimeZone", "DateStyle", "IntervalStyle", "client_encoding", "standard_conforming_strings", "search_path"}

type reportedValues [len(reportedSettings)]string

func (l *link) readReported() (values reportedValues) {
	for i, name := range reportedSettings {
		values[i] = l.pgx.PgConn().ParameterStatus(name)
	}
	return values
}

// Session also notes the reported settings, for SettingsChanged to compare with.
func (l *link) Session(ctx context.Context) (*dialect.Session, error) {
	s, err := l.Link.Session(ctx)
	if err == nil && l.pgx != nil {
		l.reported = l.readReported()
	}
	return s, err
}

// SettingsChanged implements [dialect.SettingsReporter]. A connection that is closed may still be read by pgx's goroutine.
func (l *link) SettingsChanged() bool { return l.idle() && l.readReported() != l.reported }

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
	closed := l.pgx != nil && l.pgx.IsClosed()
	return !closed && l.LinkDefaults.Alive()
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

// Reset traces the protocol, because a hook of the user's may send anything while pgx resets the session.
func (l *link) Reset(ctx context.Context) (bool, error) {
	if _, resets := l.Dialled.(driver.SessionResetter); !resets {
		return false, nil
	}
	if !l.canTrace() {
		_, err := l.LinkDefaults.Reset(ctx)
		return true, err
	}
	var watch sendWatch
	frontend := l.pgx.PgConn().Frontend()
	frontend.Trace(&watch, pgproto3.TracerOptions{SuppressTimestamps: true})
	_, err := l.LinkDefaults.Reset(ctx)
	if l.pgx.IsClosed() {
		return true, err // The frontend now belongs to the goroutine that closes the connection.
	}
	frontend.Untrace()
	return watch.sent.Load(), err
}

// canTrace reports whether the connection is known to have no tracer. There is room for one, and the user's stays.
func (l *link) canTrace() bool {
	if !l.idle() {
		return false
	}
	tracer := dialect.PrivateField(reflect.ValueOf(l.pgx.PgConn().Frontend()), "tracer")
	return tracer.IsValid() && tracer.IsZero()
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
