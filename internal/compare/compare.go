// Package compare tells whether two results of one query can both be right.
package compare

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// SameRows ignores the order of rows, which even ORDER BY leaves open among equals.
func SameRows(a, b *codec.Result) bool {
	if len(a.Columns) != len(b.Columns) || len(a.Cells) != len(b.Cells) {
		return false
	}
	if reflect.DeepEqual(a.Cells, b.Cells) {
		return true
	}
	all := make([]int, len(a.Columns))
	for i := range all {
		all[i] = i
	}
	return slices.Equal(sortedRows(a, all), sortedRows(b, all))
}

// sortedRows returns some columns of each row as text.
func sortedRows(r *codec.Result, columns []int) (rows []string) {
	for row := range slices.Chunk(r.Cells, len(r.Columns)) {
		var text []byte
		for _, i := range columns {
			text = fmt.Appendf(text, "%#v,", row[i])
		}
		rows = append(rows, string(text))
	}
	slices.Sort(rows)
	return rows
}

// LeavesOpen reports whether two different results may both be right. Under a limit the database may pick any of
// the rows that sort alike, so it takes another number of rows, other values to sort by, or the same keys with
// other contents to prove a difference.
func LeavesOpen(st *sql.Statement, p *deps.Plan, args []driver.NamedValue, a, b *codec.Result) bool {
	if st.Query == nil || !st.Query.Limited || len(a.Columns) != len(b.Columns) || len(a.Cells) != len(b.Cells) {
		return false
	}
	order := sortColumns(st.Query, a.Columns)
	return slices.Equal(sortedRows(a, order), sortedRows(b, order)) && !p.SameKeys(args, a, b)
}

// sortColumns returns the columns of the result by which a query picks its rows, for as long as the terms of its
// ORDER BY are such columns.
func sortColumns(q *sql.Query, columns []codec.Column) (order []int) {
	for _, key := range q.OrderBy {
		i := key.Position - 1
		if key.Name != "" {
			i = slices.IndexFunc(columns, func(c codec.Column) bool { return strings.EqualFold(c.Name, key.Name) })
		}
		if i < 0 || i >= len(columns) {
			break
		}
		order = append(order, i)
	}
	return order
}
