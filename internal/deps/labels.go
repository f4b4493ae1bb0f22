package deps

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Grain is how much of a table a tag stands for.
type Grain string

// The grains, from the narrowest.
const (
	GrainRow    Grain = "row"
	GrainValue  Grain = "value"
	GrainColumn Grain = "column"
	GrainTable  Grain = "table"
	GrainClock  Grain = "clock"
)

// The changes that a read does best not to depend on.
const (
	AnyChange = "any row changes"
	AnyInsert = "any row is inserted"
)

// A Label puts a tag into words, as the change that a write announces and a read waits for.
type Label struct {
	Table  catalog.Name
	Grain  Grain
	Change string
}

// labels names tags. A tag is a hash, so they are found by making every tag that a statement could have.
type labels map[invalidate.Tag]Label

// addTables names the tags of whole tables, the first with the given words.
func (l labels) addTables(tables []*table, whole string) {
	for _, t := range tables {
		l[t.tag] = Label{t.Name, GrainTable, whole}
		l[t.part(partChanged)] = Label{t.Name, GrainTable, AnyChange}
	}
}

// addQuery names the tags of a query's results. It returns two results to ask for tags with: one of a row that
// stands for any, and one without rows. They are nil if the tags do not depend on the result.
func (l labels) addQuery(q *boundQuery, args arguments) (found, empty *codec.Result) {
	for _, s := range q.sources {
		key := s.part(partKey)
		for _, column := range s.Key {
			value, _ := s.canonical(column, cell(s.sampleCell(column)))
			key = value.under(key)
		}
		l[key] = Label{s.Name, GrainRow, "a row that the query returned changes"}
		l.addParts(s.table)
		l.addValues(s.table, s.matchedValues(args))
	}
	if q.outputs == nil {
		return nil, nil
	}
	found = &codec.Result{Columns: make([]codec.Column, len(q.outputs)), Cells: make([]driver.Value, len(q.outputs))}
	for i, o := range q.outputs {
		if o.source != nil {
			found.Columns[i].Name = o.source.Columns[o.column].Name
			found.Cells[i] = o.source.sampleCell(o.column)
		}
	}
	return found, &codec.Result{Columns: found.Columns}
}

// sampleCell returns a value of a column's type that no query is likely to ask for.
func (t *table) sampleCell(column int) driver.Value {
	switch c := &t.Columns[column]; c.Type {
	case catalog.Integer:
		return c.Max
	case catalog.UUID:
		return strings.Repeat("f", 32)
	default:
		return "~"
	}
}

// addMutation names the tags of an execution with the arguments.
func (l labels) addMutation(m *boundMutation, args arguments) {
	w := writeTagger{tagger{args: args}, m, invalidate.MaxTags}
	values := m.matchedValues(args)
	for _, a := range m.set {
		values[a.column] = append(values[a.column], w.stored(a.column, a.value))
	}
	l.addParts(m.table)
	l.addValues(m.table, values)
	if m.ops&sql.Insert == 0 {
		return
	}
	for _, row := range m.rows[:min(len(m.rows), w.limit)] {
		for column := range m.Columns {
			values[column] = []datum{w.inserted(row, column)}
		}
		l.addValues(m.table, values)
	}
}

// matchedValues returns the values that the matches give for each column.
func (r *rowSet) matchedValues(args arguments) [][]datum {
	values := make([][]datum, len(r.Columns))
	for _, m := range r.matches {
		values[m.column] = append(values[m.column], args.canonical(nil, r.table, m)...)
	}
	return values
}

// addParts names the parts of a table that depend on no value.
func (l labels) addParts(t *table) {
	l[t.part(partInserted)] = Label{t.Name, GrainTable, AnyInsert}
	l[t.part(partDeleted)] = Label{t.Name, GrainTable, "any row is deleted"}
	l[t.part(partColumn)] = Label{t.Name, GrainTable, "any column is updated"}
	l[t.part(partBulk)] = Label{t.Name, GrainColumn, "any column is updated by a statement that names no key"}
	l[t.part(partKey)] = Label{t.Name, GrainRow, "a row is inserted whose key is not known beforehand"}
	for i, c := range t.Columns {
		l[t.columnPart(partColumn, i)] = Label{t.Name, GrainColumn, c.Name + " is updated in any row"}
		l[t.columnPart(partBulk, i)] = Label{t.Name, GrainColumn, c.Name + " is updated by a statement that names no key"}
		l[t.columnPart(partFiltered, i)] = Label{t.Name, GrainColumn, c.Name + " is updated in a row whose other values are not known"}
		l[t.columnPart(partValue, i)] = Label{t.Name, GrainValue, "a row gets a value of " + c.Name + " that is not known beforehand"}
	}
}

// addValues names the given values of each column, and the keys that can be made of them.
func (l labels) addValues(t *table, values [][]datum) {
	condition := func(column int, d datum) string { return t.Columns[column].Name + " = " + d.literal() }
	for column := range values {
		values[column] = slices.DeleteFunc(values[column], func(d datum) bool { return d.kind == unknown || d.kind == null })
		for _, d := range values[column] {
			change := "a row is inserted or updated to have " + condition(column, d)
			l[d.under(t.columnPart(partValue, column))] = Label{t.Name, GrainValue, change}
		}
	}

	keys := map[invalidate.Tag][]string{t.part(partKey): nil}
	for _, column := range t.Key {
		longer := map[invalidate.Tag][]string{}
		for _, d := range values[column] {
			for tag, before := range keys {
				if len(longer) < invalidate.MaxTags {
					longer[d.under(tag)] = append(slices.Clip(before), condition(column, d))
				}
			}
		}
		keys = longer
	}
	for tag, all := range keys {
		l[tag] = Label{t.Name, GrainRow, "the row with " + strings.Join(all, " and ") + " changes"}
	}
}

func (d datum) literal() string {
	switch d.kind {
	case integer:
		return strconv.FormatInt(d.n, 10)
	case uuid:
		return fmt.Sprintf("'%x-%x-%x-%x-%x'", d.id[:4], d.id[4:6], d.id[6:8], d.id[8:10], d.id[10:])
	default:
		return "'" + strings.ReplaceAll(d.s, "'", "''") + "'"
	}
}
