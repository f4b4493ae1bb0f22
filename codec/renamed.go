package codec

// Everything here has moved to internal/resultset. That package imports this one, so these are copies rather than
// forwarders. Delete this file once its callers use the new names.

import (
	"bytes"
	"database/sql/driver"
	"reflect"
	"slices"
	"time"
)

// ColumnPool has no successor. Results keep their own columns.
type ColumnPool struct{}

// Share saves nothing.
func (*ColumnPool) Share(*Result) int { return 0 }

// Columns is now resultset.Columns.
func Columns(rows driver.Rows) []Column {
	names := rows.Columns()
	columns := make([]Column, len(names))
	for i, name := range names {
		columns[i] = Describe(rows, i)
		columns[i].Name = name
	}
	return columns
}

// Describe is now resultset.Describe.
func Describe(rows driver.Rows, i int) Column {
	c := Column{ScanType: reflect.TypeFor[any]()}
	if r, ok := rows.(driver.RowsColumnTypeScanType); ok {
		c.ScanType = r.ColumnTypeScanType(i)
	}
	if r, ok := rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		c.DatabaseType = r.ColumnTypeDatabaseTypeName(i)
	}
	if r, ok := rows.(driver.RowsColumnTypeLength); ok {
		c.Length, c.HasLength = r.ColumnTypeLength(i)
	}
	if r, ok := rows.(driver.RowsColumnTypeNullable); ok {
		c.Nullable, c.HasNullable = r.ColumnTypeNullable(i)
	}
	if r, ok := rows.(driver.RowsColumnTypePrecisionScale); ok {
		c.Precision, c.Scale, c.HasPrecision = r.ColumnTypePrecisionScale(i)
	}
	return c
}

// Keep is now resultset.CloneCell.
func Keep(v driver.Value) (clone driver.Value, size int, ok bool) {
	size, ok = cellSize(v)
	if b, isBytes := v.([]byte); isBytes {
		v = slices.Clip(bytes.Clone(b))
	}
	return v, size, ok
}

// Copier is now resultset.Copier.
type Copier struct {
	free []byte
}

// Row copies cells into dest.
func (c *Copier) Row(dest, cells []driver.Value) {
	for i, cell := range cells {
		if b, ok := cell.([]byte); ok && len(b) > 0 {
			cell = c.clone(b)
		}
		dest[i] = cell
	}
}
func (c *Copier) clone(b []byte) []byte {
	const bufferSize = 1024
	n := len(b)
	if n > bufferSize/2 {
		return slices.Clip(bytes.Clone(b))
	}
	if n > len(c.free) {
		c.free = make([]byte, bufferSize)
	}
	clone := c.free[:n:n]
	c.free = c.free[n:]
	copy(clone, b)
	return clone
}

const (
	interfaceSize = 16
	numberSize    = 8
	stringSize    = 16
	sliceSize     = 24
	timeSize      = 24
	columnSize    = 80
)

// Size is now resultset.Size(r).
func (r *Result) Size() int {
	total := cap(r.Columns)*columnSize + (cap(r.Cells)-len(r.Cells))*interfaceSize
	for _, column := range r.Columns {
		total += len(column.Name) + len(column.DatabaseType)
	}
	for _, v := range r.Cells {
		size, _ := cellSize(v)
		total += size
	}
	return total
}

func cellSize(v driver.Value) (size int, ok bool) {
	switch v := v.(type) {
	case nil, bool:
		return interfaceSize, true
	case int64, uint64, float32, float64:
		return interfaceSize + numberSize, true
	case string:
		return interfaceSize + stringSize + allocated(len(v)), true
	case []byte:
		return interfaceSize + sliceSize + allocated(len(v)), true
	case time.Time:
		return interfaceSize + timeSize, true
	}
	return 0, false
}
func allocated(n int) int { return (n + n/16 + 7) &^ 7 }
