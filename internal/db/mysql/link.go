// Package mysql has the SQL with which the cache reads the sessions, catalog, statistics and replication state of
// MySQL and MariaDB, and takes its locks there. It imports no driver.
package mysql

import (
	"context"
	"errors"
	"strings"
	"unicode"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// DefaultSyntax is that of the default sql_mode. The servers also print views and column expressions in it.
var DefaultSyntax = sql.Syntax{Family: sql.MySQL, BackslashEscapes: true}

// Database implements [dialect.Database].
type Database struct{}

// Clock is false because these servers have no words such as 'now' among their date formats.
func (Database) Clock(string) bool { return false }

// Link implements [dialect.DatabaseLink] and the optional interfaces of that half.
type Link struct {
	conn     dialect.Querier
	settings dialect.Settings

	// server is read by the first call that needs it, and again by the next Session if recheck is set.
	server  *server
	recheck bool
	// utf8 is set if the client character set was UTF-8 at the latest Session.
	utf8 bool

	// The rest is for the cache's own connections only.
	configured  bool
	grants      *grants
	foreignKeys *foreignKeys
}

// NewLink sends nothing. The Querier is never given arguments. It must return the server's errors as [*Error], and
// [ErrTooLong] for a statement that it refuses to send because of its length.
func NewLink(conn dialect.Querier, settings dialect.Settings) *Link {
	return &Link{conn: conn, settings: settings}
}

// configure readies one of the cache's own connections, which was dialled with the user's settings. With
// autocommit on, it keeps no snapshot or metadata lock. With the limits off, no answer is cut short: under
// some of them information_schema leaves rows out and only warns. Nor is it dropped for idling: that
// wait_timeout is the longest that every platform takes.
func (l *Link) configure(ctx context.Context) error {
	if l.configured {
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
	l.configured = err == nil
	return err
}

// Temporary asks for the table's definition, since neither server lists temporary tables to every account.
func (l *Link) Temporary(ctx context.Context, name catalog.Name) (bool, error) {
	if !validName(name) {
		return false, nil
	}
	quoted := quoteName(name)
	if !l.utf8 && strings.ContainsFunc(quoted, func(r rune) bool { return r > unicode.MaxASCII }) {
		return true, nil // The name cannot be spelt on this connection.
	}
	rows, err := l.conn.Query(ctx, "SHOW CREATE TABLE "+quoted)
	switch {
	case isError(err, erNoSuchTable, erBadDB, erTableAccessDenied, erDBAccessDenied, erTableNotLocked):
		return false, nil // A temporary table needs neither a privilege nor a lock.
	case err != nil:
		return false, err
	case len(rows) != 1 || len(rows[0]) < 2:
		return false, errors.New("SHOW CREATE TABLE gave no definition")
	}
	// Results in UTF-16 or UTF-32 pad ASCII with zero bytes.
	definition := strings.ReplaceAll(rows[0][1], "\x00", "")
	return strings.HasPrefix(definition, "CREATE TEMPORARY "), nil
}

// QueryTxStatus finds the transaction's status with SQL, for a driver that cannot tell it.
func (l *Link) QueryTxStatus(ctx context.Context) dialect.TxStatus {
	row, err := l.row(ctx, exprAutocommit, either("@@in_transaction", "NULL"))
	switch {
	case err != nil:
		return dialect.TxUnknown
	case row[0] == "0" || row[1] == "1":
		return dialect.TxOpen
	case row[1] == "0":
		return dialect.TxIdle
	}
	// MySQL has no such variable, but a savepoint outlives its statement only in a transaction.
	if err := l.exec(ctx, "SAVEPOINT cachedsql_probe"); err != nil {
		return dialect.TxUnknown
	}
	err = l.exec(ctx, "RELEASE SAVEPOINT cachedsql_probe")
	switch {
	case err == nil:
		return dialect.TxOpen
	case isError(err, erDoesNotExist):
		return dialect.TxIdle
	}
	return dialect.TxUnknown
}
