package peer

import (
	"database/sql"
	"fmt"
	"time"
)

// Result is all that an application can learn from one [Command], in a form that survives the pipe
// and can be compared with reflect.DeepEqual.
type Result struct {
	Sets       []Set  // a query's result sets
	Affected   string // an Exec's RowsAffected, or its error
	InsertID   string // an Exec's LastInsertId, or its error
	Err        string // the error's Go type and text; empty on success
	PrepareErr string // why the statement could not be prepared
}

// Set is one result set.
type Set struct {
	Columns []string
	Types   []string // every answer of each column's sql.ColumnType
	Rows    [][]Value
}

// Value is one cell. Two are equal only if their Go types, contents and time zones are.
type Value struct {
	Type string
	Text string
}

// Scalar returns the text of the only cell, or "" if the result has another shape.
func (r Result) Scalar() string {
	if len(r.Sets) != 1 || len(r.Sets[0].Rows) != 1 || len(r.Sets[0].Rows[0]) != 1 {
		return ""
	}
	return r.Sets[0].Rows[0][0].Text
}

func describeValue(cell any) Value {
	v := Value{Type: fmt.Sprintf("%T", cell), Text: fmt.Sprint(cell)}
	switch cell := cell.(type) {
	case []byte:
		v.Text = string(cell)
		if cell == nil {
			v.Type += "(nil)"
		}
	case time.Time:
		// GoString tells time.UTC and time.Local from zones that merely look like them.
		v.Text += " " + cell.GoString()
	}
	return v
}

func describeColumn(c *sql.ColumnType) string {
	length, hasLength := c.Length()
	precision, scale, hasSize := c.DecimalSize()
	nullable, hasNullable := c.Nullable()
	return fmt.Sprintf("%s %s scan=%v length=%d,%t size=%d,%d,%t nullable=%t,%t",
		c.Name(), c.DatabaseTypeName(), c.ScanType(), length, hasLength, precision, scale, hasSize, nullable, hasNullable)
}

func describeError(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%T: %v", err, err)
}

func describeCount(n int64, err error) string {
	if err != nil {
		return describeError(err)
	}
	return fmt.Sprint(n)
}

// readRows reads every result set, or only the first row, and closes rows.
func (r *Result) readRows(rows *sql.Rows, firstOnly bool) error {
	defer rows.Close()
	for {
		set, err := readSet(rows, firstOnly)
		r.Sets = append(r.Sets, set)
		if err != nil {
			return err
		}
		if firstOnly || !rows.NextResultSet() {
			break
		}
	}
	if err := rows.Close(); err != nil {
		return err
	}
	return rows.Err()
}

func readSet(rows *sql.Rows, firstOnly bool) (set Set, err error) {
	names, err := rows.Columns()
	if err != nil {
		return set, err
	}
	set.Columns = append(set.Columns, names...)
	types, err := rows.ColumnTypes()
	if err != nil {
		return set, err
	}
	cells := make([]any, len(types))
	targets := make([]any, len(types))
	for i, c := range types {
		set.Types = append(set.Types, describeColumn(c))
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return set, err
		}
		var row []Value
		for _, cell := range cells {
			row = append(row, describeValue(cell))
		}
		set.Rows = append(set.Rows, row)
		if firstOnly {
			break
		}
	}
	return set, rows.Err()
}
