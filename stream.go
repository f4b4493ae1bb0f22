package cachedsql

import (
	"cmp"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/cachedsql/cachedsql/codec"
)

var (
	_ describedRows            = (*stream)(nil)
	_ driver.RowsNextResultSet = (*stream)(nil)
)

// A stream passes on the inner driver's rows, and ends their statement's execution at Close.
type stream struct {
	execution
	inner driver.Rows
	// stmt was prepared for these rows alone.
	stmt driver.Stmt
	// ahead has the rows that were read before the result turned out too large to store.
	ahead *replay
	// err is the first error met.
	err    error
	closed bool
	cursor
}

// readAhead reads rows until the end, an error or a limit. Only at a limit does it leave the stream open.
func (s *stream) readAhead(maxBytes int64, maxRows int) (result *codec.Result, f *failure) {
	result = &codec.Result{Columns: codec.Columns(s.inner)}
	width := len(result.Columns)
	if width == 0 {
		return result, nil
	}
	row := make([]driver.Value, width)
	for size, rows := int64(0), 1; ; rows++ {
		if err := s.Next(row); err != nil {
			f = &failure{closing: s.Close()}
			if err != io.EOF { //nolint:errorlint // As database/sql compares it.
				f.next = err
			} else if f.closing == nil {
				return result, nil
			}
			return result, f
		}
		storable := true
		for _, cell := range row {
			// A value that cannot be kept stays good until the inner rows move on, which is after it is read.
			kept, held, ok := codec.Keep(cell)
			if !ok {
				kept, storable = cell, false
			}
			result.Cells = append(result.Cells, kept)
			size += int64(held)
		}
		if !storable || size > maxBytes || maxRows > 0 && rows > maxRows {
			return result, nil
		}
	}
}

// resume returns the rows for the caller after readAhead.
func (s *stream) resume(result *codec.Result, f *failure) driver.Rows {
	if s.closed {
		return s.conn.replay(result, f)
	}
	s.ahead = &replay{conn: s.conn, result: result}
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

func (s *stream) note(err error) error {
	if err != nil && err != io.EOF && s.err == nil { //nolint:errorlint // As database/sql compares it.
		s.err = err
	}
	return err
}

func (s *stream) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	err := s.inner.Close()
	if s.stmt != nil {
		_ = s.stmt.Close() // As database/sql does.
	}
	s.conn.streams--
	if s.write != nil {
		s.conn.writing--
	}
	s.end(cmp.Or(s.err, err))
	return err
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

func (s *stream) ColumnTypeDatabaseTypeName(i int) string {
	if rows, ok := s.inner.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return rows.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (s *stream) ColumnTypeScanType(i int) reflect.Type {
	if rows, ok := s.inner.(driver.RowsColumnTypeScanType); ok {
		return rows.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (s *stream) ColumnTypeLength(i int) (int64, bool) {
	if rows, ok := s.inner.(driver.RowsColumnTypeLength); ok {
		return rows.ColumnTypeLength(i)
	}
	return 0, false
}

func (s *stream) ColumnTypeNullable(i int) (nullable, ok bool) {
	if rows, ok := s.inner.(driver.RowsColumnTypeNullable); ok {
		return rows.ColumnTypeNullable(i)
	}
	return false, false
}

func (s *stream) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if rows, ok := s.inner.(driver.RowsColumnTypePrecisionScale); ok {
		return rows.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}
