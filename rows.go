package cachedsql

import (
	"database/sql/driver"
	"io"
	"reflect"
	"slices"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/inner"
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
	// names is made by the first call of Columns. A narrow result's fit in fewNames, which saves an allocation.
	names    []string
	fewNames [6]string
	// failed is set if reading ahead met an error, which the caller gets where the inner driver would have given it.
	failed *inner.Rows
}

func (c *conn) newReplay(result *codec.Result) *replay { return &replay{conn: c, result: result} }

// rowsAfter returns the caller's rows, once some, all or none of the inner ones have been read ahead.
func (c *conn) rowsAfter(loaded engine.Loaded, rows *inner.Rows) driver.Rows {
	if loaded.Result == nil {
		return &stream{inner: rows}
	}
	ahead := c.newReplay(loaded.Result)
	if loaded.Truncated {
		return &stream{inner: rows, ahead: ahead}
	}
	if loaded.Err != nil {
		ahead.failed = rows
	}
	return ahead.asRows()
}

func (r *replay) Columns() []string {
	if r.names == nil {
		width := len(r.result.Columns)
		r.names = slices.Grow(r.fewNames[:0], width)[:width:width]
		for i := range r.names {
			r.names[i] = r.result.Columns[i].Name
		}
	}
	return r.names
}

func (r *replay) exhausted() bool { return r.next == len(r.result.Cells) }

// advance returns the cells of the next row, which are not the caller's to change.
func (r *replay) advance() ([]driver.Value, error) {
	if !r.exhausted() {
		start := r.next
		r.next += len(r.result.Columns)
		return r.result.Cells[start:r.next], nil
	}
	if r.failed != nil {
		if err := r.failed.TakeReadError(); err != nil {
			return nil, err
		}
	}
	return nil, io.EOF
}

func (r *replay) Next(dest []driver.Value) error {
	row, err := r.advance()
	r.conn.copier.Row(dest, row)
	return err
}

func (r *replay) Close() error {
	failed := r.failed
	r.failed = nil
	if failed == nil {
		return nil
	}
	// Some drivers read the rest of the rows as they close them, and so meet an error that the caller has not reached.
	if err := failed.TakeReadError(); err != nil && r.conn.cache.dialect.Traits().CloseDrains {
		return err
	}
	return failed.CloseError()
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
