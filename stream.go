package cachedsql

import (
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/inner"
)

var (
	_ describedRows            = (*stream)(nil)
	_ driver.RowsNextResultSet = (*stream)(nil)
)

// A stream passes on the inner driver's rows, for a result that is not stored.
type stream struct {
	inner *inner.Rows
	// ahead has the rows that were read before the result turned out too large. They are given out first.
	ahead *replay
	cursor
}

// replaying reports whether the next row is one that was read ahead, and lets go of those once they are over.
func (s *stream) replaying() bool {
	if s.ahead != nil && s.ahead.exhausted() {
		s.ahead = nil
	}
	return s.ahead != nil
}

func (s *stream) Next(dest []driver.Value) error {
	if s.replaying() {
		return s.ahead.Next(dest)
	}
	return s.inner.Moved(s.inner.Driver.Next(dest))
}

func (s *stream) Close() error      { return s.inner.Close() }
func (s *stream) Columns() []string { return s.inner.Driver.Columns() }

func (s *stream) HasNextResultSet() bool {
	sets, ok := s.inner.Driver.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (s *stream) NextResultSet() error {
	s.ahead = nil
	s.cursor = cursor{}
	if sets, ok := s.inner.Driver.(driver.RowsNextResultSet); ok {
		return s.inner.Moved(sets.NextResultSet())
	}
	return io.EOF
}

// column goes by the first row while rows that were read ahead are being given out, since SQLite's types follow the
// row that the inner rows are on.
func (s *stream) column(i int) codec.Column {
	if s.ahead != nil {
		return s.ahead.result.Columns[i]
	}
	return s.inner.Describe(i)
}

func (s *stream) ColumnTypeDatabaseTypeName(i int) string { return s.column(i).DatabaseType }
func (s *stream) ColumnTypeScanType(i int) reflect.Type   { return s.column(i).ScanType }

func (s *stream) ColumnTypeLength(i int) (int64, bool) {
	c := s.column(i)
	return c.Length, c.HasLength
}

func (s *stream) ColumnTypeNullable(i int) (nullable, ok bool) {
	c := s.column(i)
	return c.Nullable, c.HasNullable
}

func (s *stream) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	c := s.column(i)
	return c.Precision, c.Scale, c.HasPrecision
}
