package cachedmysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"

	"github.com/go-sql-driver/mysql"

	mysqldb "github.com/cachedsql/cachedsql/internal/db/mysql"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// link adds the driver's half to the database's, and is the Querier of that.
type link struct {
	*mysqldb.Link
	dialect.LinkDefaults
	// base is the MySQL driver's own connection, or nil if a wrapper hides it.
	base baseConn
}

type baseConn interface {
	driver.Pinger
	driver.Validator
}

func (mysqlDialect) Link(conn driver.Conn, settings dialect.Settings) dialect.Link {
	l := &link{LinkDefaults: dialect.LinkDefaults{Dialled: conn}}
	l.base, _ = dialect.Unwrap[mysql.Config](l.LinkDefaults).(baseConn)
	l.Link = mysqldb.NewLink(l, settings)
	return l
}

// Query gives errors the forms that the database's half knows.
func (l *link) Query(ctx context.Context, text string, args ...string) ([][]string, error) {
	rows, err := l.LinkDefaults.Query(ctx, text, args...)
	if errors.Is(err, mysql.ErrPktTooLarge) {
		return nil, mysqldb.ErrTooLong
	}
	if answer, ok := serverError(err); ok {
		return nil, answer
	}
	return rows, err
}

func serverError(err error) (*mysqldb.Error, bool) {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return nil, false
	}
	return &mysqldb.Error{Number: answer.Number, SQLState: string(answer.SQLState[:]), Err: err}, true
}

// statusFlags finds the flags that the server sends with every OK packet, which the driver does not export.
func (l *link) statusFlags() (flags reflect.Value, ok bool) {
	flags = dialect.PrivateField(reflect.ValueOf(l.base), "status")
	return flags, flags.Kind() == reflect.Uint16
}

// TxStatus reads the status flags. An error packet has none, so it pings for fresh ones. Where they are out of
// reach, SQL has to do.
func (l *link) TxStatus(ctx context.Context) dialect.TxStatus {
	const inTransaction, autocommit = 1, 2
	flags, ok := l.statusFlags()
	if !ok {
		return l.QueryTxStatus(ctx)
	}
	if err := l.base.Ping(ctx); err != nil {
		return dialect.TxUnknown
	}
	if flags.Uint()&(inTransaction|autocommit) == autocommit {
		return dialect.TxIdle
	}
	return dialect.TxOpen
}

func (l *link) Settled(err error) bool {
	if errors.Is(err, driver.ErrBadConn) || errors.Is(err, driver.ErrSkip) {
		return true // Nothing ran.
	}
	if !l.Alive() {
		return false
	}
	if answer, ok := serverError(err); ok {
		return !answer.ConnectionLost()
	}
	// The driver closes a connection that it leaves in mid-statement, but a wrapper may hide that from Alive.
	return l.base != nil
}
