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
	next int
	// names is what Columns gives, and asked counts its calls.
	names []string
	asked int
	// failure, if it is set, was met by reading ahead, and follows the last row.
	failure *failure
}

// A replayer has what the replays of one connection share.
type replayer struct {
	spare  *replay
	copier codec.Copier
	// unseen has, by their length, lists of names that only database/sql has had. It asks once, to count them.
	unseen [8][]string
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
	if r.asked++; r.asked > 1 {
		return r.names
	}
	columns := r.result.Columns
	unseen := &r.conn.rows.unseen[len(columns)%len(r.conn.rows.unseen)]
	// A list is never written to again, in case a wrapping driver has kept it.
	if r.names, *unseen = *unseen, nil; !named(columns, r.names) {
		r.names = make([]string, len(columns))
		for i := range columns {
			r.names[i] = columns[i].Name
		}
	}
	return r.names
}

func named(columns []codec.Column, names []string) bool {
	for i := range min(len(columns), len(names)) {
		if columns[i].Name != names[i] {
			return false
		}
	}
	return len(columns) == len(names)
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
	r.conn.rows.copier.Row(dest, row)
	return err
}

func (r *replay) Close() error {
	c, f := r.conn, r.failure
	if c == nil {
		return nil
	}
	if r.asked == 1 && r.next > 0 {
		c.rows.unseen[len(r.names)%len(c.rows.unseen)] = r.names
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
