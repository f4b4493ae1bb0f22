// Package compare tells whether two results of one query can both be right.
package compare

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"
	"strconv"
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
	limited, order := window(st, a.Columns)
	return limited && len(a.Columns) == len(b.Columns) && len(a.Cells) == len(b.Cells) &&
		slices.Equal(sortedRows(a, order), sortedRows(b, order)) && !p.SameKeys(args, a, b)
}

// window reports whether a query keeps only some of its rows, and by which columns of the result it picks them,
// as far as the terms of its ORDER BY are just such columns.
func window(st *sql.Statement, columns []codec.Column) (limited bool, order []int) {
	lexer := sql.NewLexer(st.Text, st.Syntax)
	var term []sql.Token
	depth, sorting := 0, false
	for {
		t := lexer.Next()
		limits := t.Is("limit") || t.Is("offset") || t.Is("fetch")
		if limits && depth > 0 {
			return true, nil // A subquery's choice can show anywhere.
		}
		limited = limited || limits
		switch ends := limits || t.Kind == sql.End; {
		case t.Text == "(":
			depth, sorting = depth+1, false
		case t.Text == ")":
			depth--
		case depth == 0 && t.Is("order"):
			lexer.Next()
			sorting = true
		case sorting && (ends || t.Text == ","):
			column := columnOf(term, st.Syntax, columns)
			if column >= 0 {
				order = append(order, column)
			}
			term, sorting = nil, column >= 0 && !ends
		case sorting && !t.Is("asc") && !t.Is("desc"):
			term = append(term, t)
		}
		if t.Kind == sql.End {
			return limited, order
		}
	}
}

// columnOf returns the index of the column that a term such as 2, price or item.price means, or -1.
func columnOf(term []sql.Token, syntax sql.Syntax, columns []codec.Column) int {
	if len(term) == 3 && term[1].Text == "." {
		term = term[2:]
	}
	if len(term) != 1 {
		return -1
	}
	if n, err := strconv.Atoi(term[0].Text); err == nil && n <= len(columns) {
		return n - 1
	}
	return slices.IndexFunc(columns, func(c codec.Column) bool { return strings.EqualFold(c.Name, term[0].Ident(syntax)) })
}
