package deps

import (
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A boundMutation is a sql.Mutation whose names have been looked up in the catalog.
type boundMutation struct {
	// rowSet is the rows that an update or a delete changes.
	rowSet
	ops    sql.Op
	params params

	// rows has the rows inserted, or one empty row if they are not known. position has each column's place in a
	// row, or -1 if what is stored there is not known.
	rows     [][]sql.Value
	position []int
	// conflictsOnKey is set if an upsert updates only rows that have the key of one of its own.
	conflictsOnKey bool

	// set includes the columns that change by themselves.
	set []assignment
	// setsEveryValue is set if it has each column with value tags outside the key.
	setsEveryValue bool
}

type assignment struct {
	column int
	value  sql.Value
}

// bindMutation returns nil if only the table's own tag will do. The table's triggers may set the columns in assigns,
// as in sql.Statement.Assigns.
func bindMutation(m *sql.Mutation, t *table, assigns []string) *boundMutation {
	if m == nil || !t.hasRowTags() || t.Replaces {
		return nil
	}
	if m.Ops != sql.Delete && (m.Ops == 0 || m.Ops&^(sql.Insert|sql.Update) != 0) {
		return nil
	}
	b := &boundMutation{rowSet: rowSet{table: t}, ops: m.Ops, params: newParams(m.Params, t.family)}
	for _, before := range m.Before {
		if column := t.column(before.Column); column >= 0 {
			b.matches = append(b.matches, match{column, before.Values})
			b.params.note(t.Columns[column].Type, before.Values...)
		}
	}
	for _, a := range m.Set {
		column := t.column(a.Column)
		if column < 0 {
			return nil
		}
		b.set = append(b.set, assignment{column, a.Value})
		b.params.note(t.Columns[column].Type, a.Value)
	}
	if m.Ops == sql.Update && len(m.Set) == 0 {
		return nil // Any column may change, the key included.
	}
	if m.Ops&sql.Insert != 0 && !b.bindRows(m) {
		return nil
	}
	b.params.judge()

	b.setsEveryValue = true
	for i := range t.Columns {
		if t.Columns[i].Computed || slices.Contains(assigns, "*") || containsFold(assigns, t.Columns[i].Name) {
			b.forget(i)
		}
		if t.hasValueTags(i) && !t.inKey(i) && !b.sets(i) {
			b.setsEveryValue = false
		}
	}
	return b
}

// bindRows reports false if the rows of an insert do not fit the catalog's columns.
func (b *boundMutation) bindRows(m *sql.Mutation) bool {
	columns, ok := b.distinctColumns(m.Columns)
	if !ok {
		return false
	}
	if len(columns) == 0 {
		columns = b.visible()
	}
	b.position = slices.Repeat([]int{-1}, len(b.Columns))
	b.rows = m.Rows
	if len(m.Rows) == 0 {
		b.rows, columns = [][]sql.Value{nil}, nil
	}
	for _, row := range b.rows {
		if len(row) != len(columns) {
			return false
		}
		for i, column := range columns {
			b.position[column] = i
			b.params.note(b.Columns[column].Type, row[i])
		}
	}
	// Text could have a second unique index, under another collation.
	conflict, _ := b.distinctColumns(m.ConflictColumns)
	b.conflictsOnKey = len(conflict) == len(b.Key) && !slices.ContainsFunc(conflict, func(column int) bool {
		return !b.inKey(column) || b.Columns[column].Type == catalog.ExactText
	})
	return true
}

// distinctColumns looks names up, and reports false if one is missing or repeated.
func (t *table) distinctColumns(names []string) (columns []int, ok bool) {
	for _, name := range names {
		column := t.column(name)
		if column < 0 || slices.Contains(columns, column) {
			return nil, false
		}
		columns = append(columns, column)
	}
	return columns, true
}

// forget notes that the server may store anything in a column of the rows written.
func (b *boundMutation) forget(column int) {
	if b.ops&sql.Insert != 0 {
		b.position[column] = -1
	}
	if b.ops&sql.Update != 0 {
		b.set = append(b.set, assignment{column: column})
	}
}

func (b *boundMutation) sets(column int) bool {
	return slices.ContainsFunc(b.set, func(a assignment) bool { return a.column == column })
}

// mayUpdate reports whether the mutation may change any of the named columns in a row that exists. A nil one may
// change any.
func (b *boundMutation) mayUpdate(columns []string) bool {
	return b == nil || len(columns) == 0 || slices.ContainsFunc(columns, func(name string) bool {
		column := b.column(name)
		return column < 0 || b.sets(column)
	})
}

// AppendWriteTags appends at most invalidate.MaxTags tags for one execution: for each table in Writes, either
// the table's own tag or parts of it.
func (p *Plan) AppendWriteTags(dst []invalidate.Tag, args []driver.NamedValue) []invalidate.Tag {
	if p.mutation == nil {
		return append(dst, p.Writes...)
	}
	others := p.Writes[1:]
	return p.mutation.appendTags(append(dst, others...), args, invalidate.MaxTags-len(others))
}

// appendTags appends at most room tags, which must be one or more.
func (b *boundMutation) appendTags(dst []invalidate.Tag, args []driver.NamedValue, room int) []invalidate.Tag {
	start := len(dst)
	if bound, ok := b.params.bind(args); ok {
		// The second try leaves out keys and values.
		for _, limit := range [...]int{room, 0} {
			w := writeTagger{tagger{bound, dst[:start]}, b, limit}
			if !w.all() {
				break
			}
			dst = compact(w.tags, start)
			if len(dst)-start <= room {
				return dst
			}
		}
	}
	return append(dst[:start], b.tag)
}

// A writeTagger gathers the tags of one execution of a mutation.
type writeTagger struct {
	tagger
	*boundMutation
	// limit bounds the keys, and the values of one column.
	limit int
}

// all reports false if only the table's own tag will do.
func (w *writeTagger) all() bool {
	w.add(w.part(partChanged))
	switch w.ops {
	case sql.Insert:
		w.insert()
		return true
	case sql.Delete:
		w.add(w.part(partDeleted))
		return w.addKeys(&w.rowSet, w.limit) > 0
	case sql.Update:
		keyed := w.addKeys(&w.rowSet, w.limit) > 0
		return w.update(keyed)
	}
	keyed := w.insert()
	return w.update(keyed && w.conflictsOnKey)
}

// insert reports whether the key of every row is known.
func (w *writeTagger) insert() (keyed bool) {
	w.add(w.part(partInserted))
	rows := w.rows
	if len(rows) > w.limit {
		rows = rows[:1] // No value then counts as known, so one row stands for all.
	}
	keyed = true
	for _, row := range rows {
		key := w.part(partKey)
		for _, column := range w.Key {
			d := w.inserted(row, column)
			if d.kind == unknown || d.kind == null {
				key, keyed = w.part(partKey), false
				break
			}
			key = d.under(key)
		}
		w.add(key)
		for column := range w.Columns {
			if w.hasValueTags(column) {
				w.addValue(column, w.inserted(row, column))
			}
		}
	}
	return keyed
}

// update is called after the tags of the keys have been added, if it is keyed. It reports false if a key may change.
func (w *writeTagger) update(keyed bool) bool {
	upsert := w.ops&sql.Insert != 0
	// With every value that a row now has, reads under a match can tell by the match alone that it does not enter.
	allValuesKnown := keyed && w.setsEveryValue
	if allValuesKnown && !upsert {
		allValuesKnown = w.addKeyValues()
	}
	changes := false
	for _, a := range w.set {
		if w.inKey(a.column) {
			if !w.leavesAlone(a) {
				return false
			}
			continue
		}
		changes = true
		w.add(w.part(partColumn))
		w.add(w.columnPart(partColumn, a.column))
		if !keyed {
			w.add(w.part(partBulk))
			w.add(w.columnPart(partBulk, a.column))
			continue
		}
		if w.hasValueTags(a.column) {
			w.addValue(a.column, w.stored(a.column, a.value))
		}
		if !allValuesKnown {
			w.add(w.columnPart(partFiltered, a.column))
		}
	}
	// Even an UPDATE that sets only the key to itself changes PostgreSQL's system columns.
	return changes || upsert
}

// stored returns the canonical form of what the server keeps when a column is given a value. It is null where
// that is certain.
func (w *writeTagger) stored(column int, v sql.Value) datum {
	c := &w.Columns[column]
	given := w.args.datum(v, c.Type)
	// The other servers can put a default or a generated number in the place of NULL.
	if given.kind == null && w.family == sql.PostgreSQL && !c.AutoIncrement {
		return given
	}
	d, certain := w.canonical(column, given)
	if !certain || c.AutoIncrement && d.n == 0 {
		return datum{}
	}
	return d
}

func (w *writeTagger) inserted(row []sql.Value, column int) datum {
	if w.position[column] < 0 || len(w.rows) > w.limit {
		return datum{}
	}
	return w.stored(column, row[w.position[column]])
}

// addValue notes that a row now has a value in a column. NULL meets no match.
func (w *writeTagger) addValue(column int, d datum) {
	switch d.kind {
	case null:
	case unknown:
		w.add(w.columnPart(partValue, column))
	default:
		w.add(d.under(w.columnPart(partValue, column)))
	}
}

// addKeyValues adds the values of a composite key's columns, and reports whether it could.
func (w *writeTagger) addKeyValues() bool {
	for _, column := range w.Key {
		if w.hasValueTags(column) && !w.addValues(w.table, match{column, w.matchOn(column)}, w.limit) {
			return false
		}
	}
	return true
}

// leavesAlone reports whether a column is set to the one value that it must have had. Under a collation, an equal
// value need not be the same.
func (w *writeTagger) leavesAlone(a assignment) bool {
	var buffer [1]datum
	was := w.args.canonical(buffer[:0], w.table, match{a.column, w.matchOn(a.column)})
	return len(was) == 1 && was[0] == w.stored(a.column, a.value) && w.Columns[a.column].Type != catalog.Text
}
