package codec

// These have moved to internal/resultset. That package imports this one, so they are copies rather than forwarders.
// Delete this file once cachedpgx/scan_go127_test.go calls resultset.Columns.

import (
	"database/sql/driver"
	"reflect"
)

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
