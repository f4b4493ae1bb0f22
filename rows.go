package cachedsql

import (
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/cachedsql/cachedsql/codec"
)

type describedRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeLength
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
	driver.RowsColumnTypeScanType
}

var _ describedRows = (*replay)(nil)

// A replay gives out a result that is in memory. Callers can write to the names and bytes that they get, so
// those are copies.
type replay struct {
	conn   *conn
	result *codec.Result
	// next indexes the first cell of the next row.
	next  int
	names []string
	// failure, if it is set, was met by reading ahead, and follows the last row.
	failure *failure
}

// A replayer has what the replays of one connection share.
type replayer struct {
	spare *replay
	names slab[string]
	bytes slab[byte]
}

const namesAtOnce, bytesAtOnce = 128, 2048

// A slab hands out memory in pieces, for one allocation in all. No piece is used twice, so callers may keep theirs.
type slab[T string | byte] struct {
	free []T
	// taken makes slabs grow, so that a connection that serves one hit does not pay for many.
	taken int
}

func (s *slab[T]) take(n, most int) []T {
	if s.taken += n; n > len(s.free) {
		s.free = make([]T, max(n, min(s.taken, most)))
	}
	piece := s.free[:n:n]
	s.free = s.free[n:]
	return piece
}

// A failure has the errors that inner rows have given.
type failure struct {
	// next came from the inner Next, and closing from the inner Close.
	next, closing error
}

func (c *conn) replay(result *codec.Result, f *failure) driver.Rows {
	r := c.rows.spare
	if r == nil {
		r = &replay{}
	}
	c.rows.spare, *r = nil, replay{conn: c, result: result, failure: f}
	return r.asRows()
}

func (r *replay) Columns() []string {
	if r.names == nil {
		r.names = r.conn.rows.names.take(len(r.result.Columns), namesAtOnce)
		for i := range r.names {
			r.names[i] = r.result.Columns[i].Name
		}
	}
	return r.names
}

// advance returns the cells of the next row, which are not the caller's to change.
func (r *replay) advance() ([]driver.Value, error) {
	cells := r.result.Cells
	if r.next < len(cells) {
		start := r.next
		r.next += len(r.result.Columns)
		return cells[start:r.next], nil
	}
	if f := r.failure; f != nil && f.next != nil {
		err := f.next
		f.next = nil
		return nil, err
	}
	return nil, io.EOF
}

func (r *replay) Next(dest []driver.Value) error {
	row, err := r.advance()
	size := 0
	for i, cell := range row {
		dest[i] = cell
		if b, ok := cell.([]byte); ok {
			size += len(b)
		}
	}
	if size == 0 {
		return err
	}
	buffer := r.conn.rows.bytes.take(size, bytesAtOnce)[:0]
	for i, cell := range row {
		if b, ok := cell.([]byte); ok && len(b) > 0 {
			start := len(buffer)
			buffer = append(buffer, b...)
			dest[i] = buffer[start:len(buffer):len(buffer)]
		}
	}
	return nil
}

func (r *replay) Close() error {
	c, f := r.conn, r.failure
	if c == nil {
		return nil
	}
	// database/sql does not touch rows that it has closed, so the next hit can have these.
	c.rows.spare, *r = r, replay{}
	switch {
	case f == nil:
		return nil
	case f.next != nil && c.cache.source.Traits.CloseDrains:
		return f.next
	}
	return f.closing
}

func (r *replay) ColumnTypeDatabaseTypeName(i int) string { return r.result.Columns[i].DatabaseType }

func (r *replay) ColumnTypeScanType(i int) reflect.Type { return r.result.Columns[i].ScanType }

func (r *replay) ColumnTypeLength(i int) (int64, bool) {
	return r.result.Columns[i].Length, r.result.Columns[i].HasLength
}

func (r *replay) ColumnTypeNullable(i int) (nullable, ok bool) {
	return r.result.Columns[i].Nullable, r.result.Columns[i].HasNullable
}

func (r *replay) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	column := &r.result.Columns[i]
	return column.Precision, column.Scale, column.HasPrecision
}
