package follow

import (
	"context"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A cell is one column of a row, as far as the stream shows it. The zero cell shows nothing.
type cell struct {
	state cellState
	// value is comparable, and equal to another only if the server holds the same. It is an int64, a string or
	// nil only if that is what a query would be given.
	value driver.Value
}

type cellState uint8

const (
	unknown cellState = iota
	known
	// untouched, in the row after an update, has whatever it had before.
	untouched
)

// opaque is a value that can be compared with others, but that earns no tag of its own.
type opaque struct{ bits string }

func (c cell) sqlValue() sql.Value {
	if c.state != known {
		return sql.Value{}
	}
	switch v := c.value.(type) {
	case nil:
		return sql.Value{Kind: sql.NullValue}
	case int64:
		return sql.Value{Kind: sql.IntegerValue, Int: v}
	case string:
		return sql.Value{Kind: sql.TextValue, Text: v}
	}
	return sql.Value{}
}

// An image has a row's cells in the catalog's order of columns. A nil image shows nothing.
type image []cell

func (im image) at(column int) cell {
	if im == nil {
		return cell{}
	}
	return im[column]
}

// row works out the tags for one row that was inserted, updated or deleted, or for a table that was truncated.
// With nil images they cover any number of rows.
func (t *tagger) row(ctx context.Context, r *catalog.Relation, op sql.Op, before, after image) (invalidate.Change, error) {
	m := &sql.Mutation{Table: r.Name, Ops: op}
	switch {
	case op == sql.Truncate || len(r.Columns) == 0:
		m.Ops = sql.Delete // With nothing known of the rows before, this stands for all of them.
	case op == sql.Insert:
		m.Columns = make([]string, len(r.Columns))
		row := make([]sql.Value, len(r.Columns))
		for i := range r.Columns {
			m.Columns[i], row[i] = r.Columns[i].Name, after.at(i).sqlValue()
		}
		m.Rows = [][]sql.Value{row}
	case op == sql.Update:
		m.Before, m.Set = keyOf(r, before), changedColumns(r, before, after)
	default:
		m.Before = keyOf(r, before)
	}
	return t.mutation(ctx, m)
}

func keyOf(r *catalog.Relation, row image) (key []sql.Match) {
	for _, i := range r.Key {
		key = append(key, sql.Match{Column: r.Columns[i].Name, Values: []sql.Value{row.at(i).sqlValue()}})
	}
	return key
}

// changedColumns returns the columns that an update may have changed, with their new values.
func changedColumns(r *catalog.Relation, before, after image) (set []sql.Assignment) {
	assignment := func(i int) sql.Assignment {
		return sql.Assignment{Column: r.Columns[i].Name, Value: after.at(i).sqlValue()}
	}
	for i := range r.Columns {
		now := after.at(i)
		if now.state == unknown || now.state == known && now != before.at(i) {
			set = append(set, assignment(i))
		}
	}
	if set != nil {
		return set
	}
	// The row has a new version all the same, which PostgreSQL's system columns show.
	for i := range r.Columns {
		set = append(set, assignment(i))
	}
	return set
}
