package follow

import (
	"context"
	"database/sql/driver"
	"strconv"
	"strings"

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

// opaque is a value that earns no tag of its own. It is no type that the planner reads.
type opaque struct{ bits string }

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
	s := statement{tagger: t, relation: r}
	switch {
	case op == sql.Truncate || len(r.Columns) == 0:
		s.text.WriteString("DELETE FROM " + t.quoteName(r.Name))
	case op == sql.Insert:
		s.insert(after)
	case op == sql.Update:
		s.update(before, after)
	default:
		s.text.WriteString("DELETE FROM " + t.quoteName(r.Name))
		s.equate(" WHERE ", " AND ", r.Key, before)
	}
	return t.change(ctx, s.text.String(), s.args)
}

// A statement is SQL that would change a row in the same way. It is planned and never run.
type statement struct {
	*tagger
	relation *catalog.Relation
	text     strings.Builder
	args     []driver.Value
}

func (s *statement) insert(after image) {
	names, values := make([]string, len(s.relation.Columns)), make([]string, len(s.relation.Columns))
	for i, column := range s.relation.Columns {
		names[i], values[i] = s.quote(column.Name), s.bind(after.at(i))
	}
	s.text.WriteString("INSERT INTO " + s.quoteName(s.relation.Name) + " (" + strings.Join(names, ", ") + ") VALUES (" + strings.Join(values, ", ") + ")")
}

func (s *statement) update(before, after image) {
	var changed, all []int
	for i := range s.relation.Columns {
		all = append(all, i)
		if now := after.at(i); now.state == unknown || now.state == known && now != before.at(i) {
			changed = append(changed, i)
		}
	}
	if changed == nil {
		// The row has a new version all the same, which PostgreSQL's system columns show.
		changed = all
	}
	s.text.WriteString("UPDATE " + s.quoteName(s.relation.Name))
	s.equate(" SET ", ", ", changed, after)
	s.equate(" WHERE ", " AND ", s.relation.Key, before)
}

// equate writes a list of the form column = value.
func (s *statement) equate(lead, separator string, columns []int, row image) {
	for _, i := range columns {
		s.text.WriteString(lead + s.quote(s.relation.Columns[i].Name) + " = " + s.bind(row.at(i)))
		lead = separator
	}
}

// bind adds an argument and returns its placeholder.
func (s *statement) bind(c cell) string {
	if c.state != known {
		c.value = opaque{}
	}
	s.args = append(s.args, c.value)
	if s.session.Syntax.Family == sql.PostgreSQL {
		return "$" + strconv.Itoa(len(s.args))
	}
	return "?"
}

func (t *tagger) quote(name string) string {
	mark := "`"
	if t.session.Syntax.Family == sql.PostgreSQL {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

func (t *tagger) quoteName(name catalog.Name) string {
	return t.quote(name.Schema) + "." + t.quote(name.Name)
}
