package rowtags

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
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

// Labels names tags. A tag is a hash, so they are found by making every tag that a statement could have.
type Labels map[invalidate.Tag]Label

// Labels names the tags of the query's results for the arguments. It also returns two results to ask for tags
// with: one of a row that stands for any, and one without rows. They are nil if the tags owe nothing to them.
func (r *Read) Labels(args []driver.NamedValue) (labels Labels, found, empty *codec.Result) {
	r.once.Do(func() { r.shape = parseShape(r.st, r.tables) })
	labels = Labels{}
	for _, t := range r.tables {
		labels[partChanged.of(t.Tag)] = Label{t.Relation.Name, GrainTable, AnyChange}
	}
	sh := r.shape
	if sh == nil || !positional(args, sh.placeholders) {
		return labels, nil, nil
	}
	for _, s := range sh.sources {
		if s.table == nil {
			continue
		}
		key := s.part(partKey)
		for _, column := range s.Key {
			value, _ := s.canonical(column, cell(s.anyCell(column)))
			key = value.under(key)
		}
		labels[key] = Label{s.Name, GrainRow, "a row that the query returned changes"}
		labels.add(s.table, s.pinnedValues(args))
	}
	if sh.outputs == nil {
		return labels, nil, nil
	}
	found = &codec.Result{Columns: make([]codec.Column, len(sh.outputs)), Cells: make([]driver.Value, len(sh.outputs))}
	for i, o := range sh.outputs {
		if o.source != nil && o.source.table != nil && o.column >= 0 {
			found.Columns[i].Name, found.Cells[i] = o.source.Columns[o.column].Name, o.source.anyCell(o.column)
		}
	}
	return labels, found, &codec.Result{Columns: found.Columns}
}

// anyCell returns a value of a column's type that no query is likely to ask for.
func (t *table) anyCell(column int) driver.Value {
	switch c := &t.Columns[column]; c.Type {
	case catalog.Integer:
		return c.Max
	case catalog.UUID:
		return strings.Repeat("f", 32)
	default:
		return "~"
	}
}

// Labels names the tags of an execution with the arguments.
func (w *Write) Labels(args []driver.NamedValue) Labels {
	labels := Labels{}
	if !positional(args, w.placeholders) {
		return labels
	}
	run := writing{Write: w, args: args, limit: invalidate.MaxTags}
	values := w.pinnedValues(args)
	for i := range w.set {
		column := w.set[i].column
		values[column] = append(values[column], run.stored(column, &w.set[i].value[0]))
	}
	labels.add(w.table, values)
	if w.inserts {
		for _, row := range w.rows[:min(len(w.rows), run.limit)] {
			for column := range w.Columns {
				values[column] = []datum{run.inserted(row, column)}
			}
			labels.addValues(w.table, values)
		}
	}
	return labels
}

// pinnedValues returns the values that each column is pinned to.
func (p *place) pinnedValues(args []driver.NamedValue) [][]datum {
	values := make([][]datum, len(p.Columns))
	for i := range p.pins {
		column := p.pins[i].column
		values[column] = append(values[column], p.pinned(nil, &p.pins[i], args)...)
	}
	return values
}

// add names the parts of a table, with those of the given values of each column.
func (l Labels) add(t *table, values [][]datum) {
	l[t.part(partChanged)] = Label{t.Name, GrainTable, AnyChange}
	l[t.part(partCame)] = Label{t.Name, GrainTable, AnyInsert}
	l[t.part(partWent)] = Label{t.Name, GrainTable, "any row is deleted"}
	l[t.part(partColumn)] = Label{t.Name, GrainTable, "any column is updated"}
	l[t.part(partBulk)] = Label{t.Name, GrainColumn, "any column is updated by a statement that names no key"}
	l[t.part(partKey)] = Label{t.Name, GrainRow, "a row is inserted whose key is not known beforehand"}
	for i, c := range t.Columns {
		l[t.columnPart(partColumn, i)] = Label{t.Name, GrainColumn, c.Name + " is updated in any row"}
		l[t.columnPart(partBulk, i)] = Label{t.Name, GrainColumn, c.Name + " is updated by a statement that names no key"}
		l[t.columnPart(partFiltered, i)] = Label{t.Name, GrainColumn, c.Name + " is updated in a row whose other values are not known"}
		l[t.columnPart(partValue, i)] = Label{t.Name, GrainValue, "a row gets a value of " + c.Name + " that is not known beforehand"}
	}
	l.addValues(t, values)
}

func (l Labels) addValues(t *table, values [][]datum) {
	conditions := func(column int) map[datum]string {
		all := map[datum]string{}
		for _, d := range values[column] {
			if d.kind > null {
				all[d] = t.Columns[column].Name + " = " + d.literal()
			}
		}
		return all
	}
	for column := range values {
		for d, condition := range conditions(column) {
			l[d.under(t.columnPart(partValue, column))] = Label{t.Name, GrainValue, "a row is inserted or updated to have " + condition}
		}
	}

	keys := map[invalidate.Tag][]string{t.part(partKey): nil}
	for _, column := range t.Key {
		longer := map[invalidate.Tag][]string{}
		for d, condition := range conditions(column) {
			for tag, before := range keys {
				if len(longer) < invalidate.MaxTags {
					longer[d.under(tag)] = append(slices.Clip(before), condition)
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

// Advice says what keeps the query from depending on less than every change to a table.
func (r *Read) Advice(table catalog.Name) string {
	i := slices.IndexFunc(r.tables, func(t Table) bool { return t.Relation.Name == table })
	if i < 0 {
		return ""
	}
	if why := r.tables[i].Obstacle(); why != "" {
		return why
	}
	return "The query is not of a form whose rows and columns can be told apart, so any write to " + table.Name +
		" invalidates it. A SELECT with plain joins and positional arguments, and without WITH, depends on less."
}

// Obstacle says why the table's rows cannot be told apart, or returns "".
func (t *Table) Obstacle() string {
	switch r := t.Relation; {
	case t.divisible() || r.Kind != catalog.Table:
		return ""
	case len(r.Parents)+len(r.Children) > 0:
		return r.Name.Name + " is partitioned or inherits, so it is tracked as a whole."
	case t.Indirect:
		return r.Name.Name + " is reached through a view, routine, trigger or foreign key, so it is tracked as a whole. " +
			"Only what a statement does to a table by its own text is tracked by row."
	default:
		return r.Name.Name + " has no primary key that this account can see, so it is tracked as a whole. Give it one."
	}
}

// Keyed reports whether the tags of a result name each of its rows.
func (r *Read) Keyed(args []driver.NamedValue, result *codec.Result) bool {
	r.once.Do(func() { r.shape = parseShape(r.st, r.tables) })
	sh := r.shape
	if sh == nil || len(sh.sources) == 0 || !positional(args, sh.placeholders) {
		return false
	}
	run := reading{shape: sh, args: args}
	if sh.describes(result) {
		run.result, run.rows = result, len(result.Cells)/len(result.Columns)
	}
	return !slices.ContainsFunc(sh.sources, func(s *source) bool { return s.table == nil || !run.byKey(s) && !run.byResult(s) })
}
