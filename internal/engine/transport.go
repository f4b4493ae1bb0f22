package engine

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// A Connector is the inner driver's connector.
type Connector interface {
	// NewTransport returns a connection that has not been dialled.
	NewTransport() Transport
	// Reaches reports false if it is known, without dialling, that a new connection would not be on the database.
	Reaches(database string) bool
	Close() error
}

// A Transport is one connection of the inner driver. It can be dialled again after Close.
type Transport interface {
	Dial(ctx context.Context) error
	// NewLink returns a dialect's view of the connection, which remembers nothing. It sends nothing.
	NewLink() dialect.Link
	Ping(ctx context.Context) error
	BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error)
	// Load runs a query that no caller is waiting for, reads its rows up to the limit, and closes them. If prepared is
	// set, it does so as a prepared statement.
	Load(ctx context.Context, text string, args []driver.NamedValue, prepared bool, limit Limit) (Loaded, error)
	Close() error
}

// A Loader sends the caller's query on its connection, and reads rows ahead up to the limit. Unless it returns an
// error, it must call closed once the rows have been closed, with the first error that they met. That may be before
// it returns, or long after.
type Loader func(limit Limit, closed func(error)) (Loaded, error)

// A Limit bounds the rows that are read ahead. With the zero value none is. Rows may be zero for any number.
type Limit struct {
	Bytes int64
	Rows  int
}

// Loaded is what was read ahead.
type Loaded struct {
	Result *codec.Result
	// Truncated is set if reading stopped at the limit, or at a value that cannot be stored.
	Truncated bool
	// Err is the first error from reading or closing the rows.
	Err error
}

func (l Loaded) complete() bool { return !l.Truncated && l.Err == nil }
