package cachedsql

import (
	"cmp"
	"context"
	dbsql "database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// mockDialect is a database with the tables item and shop that answers the cache's own questions without SQL,
// so that sqlmock sees only the user's statements.
type mockDialect struct {
	dialect.Dialect
	name string
}

func (mockDialect) Traits() dialect.Traits {
	return dialect.Traits{Name: "mock", Embedded: true, CloseDrains: true}
}
func (d mockDialect) Link(driver.Conn, dialect.Settings) dialect.Link   { return &mockLink{name: d.name} }
func (mockDialect) AppendArg(key []byte, _ driver.Value) ([]byte, bool) { return key, false }
func (mockDialect) Clock(arg string) bool                               { return arg == "now" }

type mockLink struct {
	invalidate.Locks
	name string
}

func (l *mockLink) Session(context.Context) (*dialect.Session, error) {
	return &dialect.Session{
		Database: l.name, Private: true,
		Syntax: sql.Syntax{Family: sql.SQLite}, Env: catalog.Env{Path: []string{"main"}},
	}, nil
}

func (*mockLink) Relations(_ context.Context, names []catalog.Name) (found []*catalog.Relation, _ error) {
	for _, name := range names {
		if name.Schema == "main" && (name.Name == "item" || name.Name == "shop") {
			found = append(found, &catalog.Relation{Name: name})
		}
	}
	return found, nil
}

func (*mockLink) Routines(context.Context, []catalog.Name) ([]*catalog.Routine, error) {
	return nil, nil
}
func (*mockLink) Temporary(context.Context, catalog.Name) (bool, error) { return false, nil }
func (*mockLink) TxStatus(context.Context) dialect.TxStatus             { return dialect.TxIdle }
func (*mockLink) Reset(context.Context) (bool, error)                   { return false, nil }
func (*mockLink) Alive() bool                                           { return true }
func (*mockLink) Settled(err error) bool                                { return !errors.Is(err, errLost) }

var errLost = errors.New("the reply was lost")

type mockConnector struct {
	driver driver.Driver
	dsn    string
}

func (c mockConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c mockConnector) Driver() driver.Driver                        { return c.driver }

// mocked returns a caching handle on sqlmock, which fails any statement that the test did not expect.
func mocked(t *testing.T, opts Options) (*dbsql.DB, sqlmock.Sqlmock) {
	t.Helper()
	plain, mock, err := sqlmock.NewWithDSN(t.Name(), sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	if err != nil {
		t.Fatal(err)
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	connector, err := NewDriver(mockDialect{name: t.Name()}).Wrap(mockConnector{plain.Driver(), t.Name()}, opts)
	if err != nil {
		t.Fatal(err)
	}
	db := dbsql.OpenDB(connector)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() {
		if err := mock.ExpectationsWereMet(); err != nil {
			t.Error(err)
		}
		_, _ = db.Close(), plain.Close() // sqlmock calls these unexpected.
	})
	return db, mock
}

func column(values ...driver.Value) *sqlmock.Rows {
	rows := sqlmock.NewRowsWithColumnDefinition(sqlmock.NewColumn("name").OfType("TEXT", ""))
	for _, value := range values {
		rows.AddRow(value)
	}
	return rows
}

// read returns a one-column result as text with commas, and the error that ended it.
func read(ctx context.Context, db *dbsql.DB, query string, args ...any) (string, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return "", err
	}
	defer func() { _ = rows.Close() }()
	var all []string
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return "", err
		}
		all = append(all, value)
	}
	return strings.Join(all, ","), rows.Err()
}

func expect(ctx context.Context, t *testing.T, db *dbsql.DB, want, query string, args ...any) {
	t.Helper()
	if got, err := read(ctx, db, query, args...); got != want || err != nil {
		t.Fatalf("%s gave %q, %v; want %q", query, got, err, want)
	}
}
