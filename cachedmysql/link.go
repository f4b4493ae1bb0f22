package cachedmysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"
	"unicode"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

type link struct {
	conn driver.Conn
	// base is the MySQL driver's own connection, or nil if a wrapper hides it.
	base     baseConn
	settings dialect.Settings

	// server is read by the first call that needs it.
	server *server
	// utf8 tells of the client character set, as of the latest Session.
	utf8 bool

	// The rest is for the cache's own connections only.
	adopted     bool
	grants      *grants
	foreignKeys *foreignKeys
}

var _ dialect.Link = (*link)(nil)

type baseConn interface {
	driver.Pinger
	driver.Validator
}

// unwrap looks beneath wrappers such as otelsql for the MySQL driver's connection.
func unwrap(conn driver.Conn) baseConn {
	for range 8 {
		if t := reflect.TypeOf(conn); t != nil && t.Kind() == reflect.Pointer &&
			t.Elem().PkgPath() == reflect.TypeFor[mysql.Config]().PkgPath() {
			base, _ := conn.(baseConn)
			return base
		}
		switch wrapper := conn.(type) {
		case interface{ Unwrap() driver.Conn }:
			conn = wrapper.Unwrap()
		case interface{ Raw() driver.Conn }:
			conn = wrapper.Raw()
		default:
			return nil
		}
	}
	return nil
}

// adopt readies one of the cache's own connections, which was dialled with the user's settings. With
// autocommit on, it keeps no snapshot or metadata lock. With the limits off, no answer is cut short: under
// some of them information_schema leaves rows out and only warns. Nor is it dropped for idling: that
// wait_timeout is the longest that every platform takes.
func (l *link) adopt(ctx context.Context) error {
	if l.adopted {
		return nil
	}
	if l.server == nil {
		if _, err := l.Session(ctx); err != nil {
			return err
		}
	}
	err := l.exec(ctx, "SET NAMES utf8mb4, autocommit = 1, sql_mode = '', sql_quote_show_create = 1, "+
		"sql_select_limit = 18446744073709551615, sql_big_selects = 1, lock_wait_timeout = 86400, wait_timeout = 2147483"+
		" /*M! , max_statement_time = 0 */ /*!80000 , max_execution_time = 0, information_schema_stats_expiry = 0 */")
	l.adopted = err == nil
	return err
}

func (l *link) Temporary(ctx context.Context, name catalog.Name) (bool, error) {
	if !possible(name) {
		return false, nil
	}
	quoted := quoteName(name)
	if !l.utf8 && strings.ContainsFunc(quoted, func(r rune) bool { return r > unicode.MaxASCII }) {
		return true, nil // The name cannot be spelt on this connection.
	}
	rows, err := l.query(ctx, "SHOW CREATE TABLE "+quoted)
	switch {
	case isError(err, erNoSuchTable, erBadDB, erTableAccessDenied, erDBAccessDenied, erTableNotLocked):
		return false, nil // A temporary table needs neither a privilege nor a lock.
	case err != nil:
		return false, err
	case len(rows) != 1 || len(rows[0]) < 2:
		return false, errors.New("SHOW CREATE TABLE gave no definition")
	}
	// Results in UTF-16 or UTF-32 pad ASCII with zero bytes.
	return strings.HasPrefix(strings.ReplaceAll(rows[0][1], "\x00", ""), "CREATE TEMPORARY "), nil
}

// TxStatus reads the status flags that the server sends with every OK packet. An error packet has none, so it
// pings for fresh ones. The driver does not export them; where they are out of reach, SQL has to do.
func (l *link) TxStatus(ctx context.Context) dialect.TxStatus {
	const inTransaction, autocommit = 1, 2
	if l.base == nil {
		return l.probeTx(ctx)
	}
	flags := reflect.ValueOf(l.base).Elem().FieldByName("status")
	switch {
	case !flags.CanUint():
		return l.probeTx(ctx)
	case l.base.Ping(ctx) != nil:
		return dialect.TxUnknown
	case flags.Uint()&(inTransaction|autocommit) == autocommit:
		return dialect.TxIdle
	}
	return dialect.TxOpen
}

func (l *link) probeTx(ctx context.Context) dialect.TxStatus {
	row, err := l.row(ctx, "@@autocommit + 0", either("@@in_transaction", "NULL"))
	switch {
	case err != nil:
		return dialect.TxUnknown
	case row[0] == "0" || row[1] == "1":
		return dialect.TxOpen
	case row[1] == "0":
		return dialect.TxIdle
	}
	// MySQL has no such variable, but a savepoint outlives its statement only in a transaction.
	if l.exec(ctx, "SAVEPOINT cachedsql_probe") != nil {
		return dialect.TxUnknown
	}
	switch err := l.exec(ctx, "RELEASE SAVEPOINT cachedsql_probe"); {
	case err == nil:
		return dialect.TxOpen
	case isError(err, erDoesNotExist):
		return dialect.TxIdle
	}
	return dialect.TxUnknown
}

// Reset reports no change because the driver's ResetSession only checks the socket.
func (l *link) Reset(ctx context.Context) (bool, error) {
	if resetter, ok := l.conn.(driver.SessionResetter); ok {
		return false, resetter.ResetSession(ctx)
	}
	return false, nil
}

func (l *link) Alive() bool {
	if validator, ok := l.conn.(driver.Validator); ok && !validator.IsValid() {
		return false
	}
	return l.base == nil || l.base.IsValid()
}

func (l *link) Settled(err error) bool {
	if errors.Is(err, driver.ErrBadConn) || errors.Is(err, driver.ErrSkip) {
		return true // Nothing ran.
	}
	if !l.Alive() {
		return false
	}
	server, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		// The driver closes a connection that it leaves in mid-statement.
		return l.base != nil
	}
	// A proxy that has lost the server says so with a client's number or one of its own.
	class := string(server.SQLState[:2])
	lost := class == connectionErrorClass || server.Number >= firstProxyError ||
		firstClientError <= server.Number && server.Number <= lastClientError ||
		isError(err, erConnectionKilled, erSessionKilled, erClientInactive)
	return !lost || class == userDefinedErrorClass
}
