package cachedsql

import (
	"cmp"
	"database/sql/driver"
	"io"
	"reflect"
	"slices"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/connection"
	"github.com/cachedsql/cachedsql/internal/lookup"
)

var (
	_ describedRows            = (*stream)(nil)
	_ driver.RowsNextResultSet = (*stream)(nil)
)

// A stream passes on the inner driver's rows, and ends their statement's execution at Close.
type stream struct {
	conn      *conn
	execution connection.Execution
	inner     driver.Rows
	sources   *lookup.Sources

	// read has what readAhead got. If that stopped at a limit, ahead gives out those rows first.
	read    *codec.Result
	ahead   *replay
	failure failure
	closed  bool
	// described is the column last asked about since the rows moved, whose place counts from 1.
	described      codec.Column
	describedPlace int
	cursor
}

// readAhead reads rows until the end, an error or a limit. Only at a limit does it leave the stream open.
func (s *stream) readAhead(maxBytes int64, maxRows int) {
	s.read = &codec.Result{Columns: codec.Columns(s.inner)}
	width := len(s.read.Columns)
	if width == 0 {
		return
	}
	row := make([]driver.Value, width)
	for size, rows := int64(0), 1; ; rows++ {
		if err := s.Next(row); err != nil {
			_ = s.Close() // It keeps its error.
			return
		}
		storable := true
		s.read.Cells = slices.Grow(s.read.Cells, width)
		for _, cell := range row {
			// A value that cannot be kept stays good until the inner rows move on, which is after it is read.
			kept, held, ok := codec.Keep(cell)
			if !ok {
				kept, storable = cell, false
			}
			s.read.Cells = append(s.read.Cells, kept)
			size += int64(held)
		}
		if !storable || size > maxBytes || maxRows > 0 && rows > maxRows {
			return
		}
	}
}

// complete reports whether readAhead got the whole result.
func (s *stream) complete() bool { return s.closed && s.failure == failure{} }

// resume returns the rows for the caller after readAhead.
func (s *stream) resume() driver.Rows {
	if s.closed {
		return s.conn.replay(s.read, &s.failure)
	}
	s.read, s.ahead = nil, &replay{conn: s.conn, result: s.read}
	return s
}

// replaying reports whether the next row is one that was read ahead, and lets go of those once they are over.
func (s *stream) replaying() bool {
	if s.ahead != nil && s.ahead.next == len(s.ahead.result.Cells) {
		s.ahead = nil
	}
	return s.ahead != nil
}

func (s *stream) Next(dest []driver.Value) error {
	if s.replaying() {
		return s.ahead.Next(dest)
	}
	return s.note(s.inner.Next(dest))
}

// note follows each move of the inner rows.
func (s *stream) note(err error) error {
	s.describedPlace = 0
	if err != nil && err != io.EOF && s.failure.next == nil { //nolint:errorlint // As database/sql compares it.
		s.failure.next = err
	}
	return err
}

func (s *stream) Close() error {
	if s.closed {
		return nil
	}
	s.closed, s.failure.closing = true, s.inner.Close()
	err := cmp.Or(s.failure.next, s.failure.closing)
	if s.execution.EndRows(err); err != nil {
		s.sources.Spoil()
	}
	return s.failure.closing
}

func (s *stream) Columns() []string { return s.inner.Columns() }

func (s *stream) HasNextResultSet() bool {
	sets, ok := s.inner.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (s *stream) NextResultSet() error {
	s.ahead, s.cursor = nil, cursor{}
	if sets, ok := s.inner.(driver.RowsNextResultSet); ok {
		return s.note(sets.NextResultSet())
	}
	return io.EOF
}

// column goes by the first row while rows that were read ahead are being given out, since SQLite's types follow the
// row that the inner rows are on.
func (s *stream) column(i int) codec.Column {
	if s.ahead != nil {
		return s.ahead.result.Columns[i]
	}
	// database/sql asks five things of each column in turn.
	if s.describedPlace != i+1 {
		s.described, s.describedPlace = codec.Describe(s.inner, i), i+1
	}
	return s.described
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
