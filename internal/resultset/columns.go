// Package resultset copies results from a driver's rows into memory, and from memory out to callers.
package resultset

import (
	"database/sql/driver"
	"reflect"

	"github.com/cachedsql/cachedsql/codec"
)

// Columns records what database/sql would report about the columns of rows. Call it before the first Next,
// because drivers answer differently, or not at all, once they have moved on.
func Columns(rows driver.Rows) []codec.Column {
	names := rows.Columns()
	columns := make([]codec.Column, len(names))
	for i, name := range names {
		columns[i] = Describe(rows, i)
		columns[i].Name = name
	}
	return columns
}

// Describe returns everything about one column except its name.
func Describe(rows driver.Rows, i int) codec.Column {
	c := codec.Column{ScanType: reflect.TypeFor[any]()}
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
