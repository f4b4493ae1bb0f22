package codec

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"time"
)

// scanTypes has every scan type that the supported drivers report. A type is stored as its index, so the list
// may only grow at its end.
var scanTypes = []reflect.Type{
	nil,
	reflect.TypeFor[any](),
	reflect.TypeFor[*any](),
	reflect.TypeFor[bool](),
	reflect.TypeFor[int8](),
	reflect.TypeFor[int16](),
	reflect.TypeFor[int32](),
	reflect.TypeFor[int64](),
	reflect.TypeFor[uint8](),
	reflect.TypeFor[uint16](),
	reflect.TypeFor[uint32](),
	reflect.TypeFor[uint64](),
	reflect.TypeFor[float32](),
	reflect.TypeFor[float64](),
	reflect.TypeFor[string](),
	reflect.TypeFor[[]byte](),
	reflect.TypeFor[time.Time](),
	reflect.TypeFor[sql.RawBytes](),
	reflect.TypeFor[sql.NullBool](),
	reflect.TypeFor[sql.NullInt64](),
	reflect.TypeFor[sql.Null[uint64]](),
	reflect.TypeFor[sql.NullFloat64](),
	reflect.TypeFor[sql.NullString](),
	reflect.TypeFor[sql.NullTime](),
}

// Columns takes down what database/sql would report about the columns of rows. Call it before the first Next:
// drivers answer differently, or not at all, once they have moved on.
func Columns(rows driver.Rows) []Column {
	names := rows.Columns()
	columns := make([]Column, len(names))
	for i, name := range names {
		columns[i] = Describe(rows, i)
		columns[i].Name = name
	}
	return columns
}

// Describe returns all but the name of one column.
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
