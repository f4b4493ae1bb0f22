package rowtags

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Write gives the parts of a table that one INSERT, UPDATE or DELETE changes. It is safe for concurrent use.
type Write struct {
	place
	placeholders int
	// An upsert both inserts and updates.
	inserts, updates, deletes bool

	// rows has the rows of VALUES, or one empty row if they are not given. position has each column's place in
	// a row, or -1 if what is stored there is not known.
	rows     [][]operand
	position []int
	// conflictsOnKey is set if an upsert updates only rows that have the key of one of its own.
	conflictsOnKey bool

	// set includes the columns that change by themselves.
	set []assignment
	// setsEveryValue is set if it has each column with value tags outside the key.
	setsEveryValue bool
}

// NewWrite returns nil unless the statement writes only t, in a way that it understands. The table's
// triggers may set the columns in assigns, as in sqltext.Statement.Assigns.
func NewWrite(st *sqltext.Statement, t Table, assigns []string) *Write {
	if !t.divisible() || t.Relation.Replaces {
		return nil
	}
	ts := lex(st)
	if ts == nil {
		return nil
	}
	defer ts.release()
	w := &Write{place: place{table: &table{t.Relation, t.Tag, st.Syntax.Family}, name: t.Name}, placeholders: ts.placeholders}
	if !w.parse(ts.all()) {
		return nil
	}
	ts.forgetUntypedParams()
	w.setsEveryValue = true
	for i := range w.Columns {
		column := &w.Columns[i]
		if column.Computed || slices.ContainsFunc(assigns, func(name string) bool {
			return name == "*" || strings.EqualFold(name, column.Name)
		}) {
			w.forget(i)
		}
		if w.valued(i) && !w.inKey(i) && !w.sets(i) {
			w.setsEveryValue = false
		}
	}
	return w
}

// forget notes that the server may store anything in a column of the rows written.
func (w *Write) forget(column int) {
	if w.inserts {
		w.position[column] = -1
	}
	if w.updates {
		w.set = append(w.set, assignment{column, []operand{{}}})
	}
}

func (w *Write) sets(column int) bool {
	return slices.ContainsFunc(w.set, func(a assignment) bool { return a.column == column })
}

// MayUpdate reports whether the statement may change any of the named columns in a row that exists.
func (w *Write) MayUpdate(columns []string) bool {
	return len(columns) == 0 || slices.ContainsFunc(columns, func(name string) bool {
		column := w.column(name)
		return column < 0 || w.sets(column)
	})
}

// Append appends at most room tags, which must be one or more, for an execution with the given arguments.
func (w *Write) Append(dst []invalidate.Tag, args []driver.NamedValue, room int) []invalidate.Tag {
	start := len(dst)
	if positional(args, w.placeholders) {
		// The second try leaves out keys and values.
		for _, limit := range [...]int{room, 0} {
			run := writing{Write: w, args: args, tags: dst[:start], limit: limit}
			if !run.all() {
				break
			}
			if dst = compact(run.tags, start); len(dst)-start <= room {
				return dst
			}
		}
	}
	return append(dst[:start], w.tag)
}

// writing gathers the tags of one execution.
type writing struct {
	*Write
	args []driver.NamedValue
	tags []invalidate.Tag
	// limit bounds the keys, and the values of one column.
	limit int
}

func (w *writing) add(tag invalidate.Tag) { w.tags = append(w.tags, tag) }

// all reports false if only the table's own tag will do.
func (w *writing) all() bool {
	w.add(w.part(partChanged))
	if w.inserts {
		keyed := w.insert()
		return !w.updates || w.update(keyed && w.conflictsOnKey)
	}
	start := len(w.tags)
	w.tags = w.appendPinnedKeys(w.tags, w.args, w.limit)
	keyed := len(w.tags) > start
	if w.deletes {
		w.add(w.part(partWent))
		return keyed
	}
	return w.update(keyed)
}

// stored returns the canonical form of what the server keeps when a column is given an operand. It is null
// where that is certain.
func (w *writing) stored(column int, o *operand) datum {
	c := &w.Columns[column]
	given := o.value(w.args, c.Type)
	// The other servers can put a default or a generated number in the place of NULL.
	if given.kind == null && w.family == sqltext.PostgreSQL && !c.AutoIncrement {
		return given
	}
	if d, ok := w.canonical(column, given); ok && (!c.AutoIncrement || d.n != 0) {
		return d
	}
	return datum{}
}

func (w *writing) inserted(row []operand, column int) datum {
	if w.position[column] < 0 || len(w.rows) > w.limit {
		return datum{}
	}
	return w.stored(column, &row[w.position[column]])
}

// value notes that a row now has a value in a column. No pin matches NULL.
func (w *writing) value(column int, d datum) {
	switch d.kind {
	case null:
	case unknown:
		w.add(w.columnPart(partValue, column))
	default:
		w.add(d.under(w.columnPart(partValue, column)))
	}
}

// insert reports whether the key of every row is known.
func (w *writing) insert() (keyed bool) {
	w.add(w.part(partCame))
	rows := w.rows
	if len(rows) > w.limit {
		rows = rows[:1]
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
			if w.valued(column) {
				w.value(column, w.inserted(row, column))
			}
		}
	}
	return keyed
}

// update follows the tags of the keys, if it is keyed. It reports false if a key may change.
func (w *writing) update(keyed bool) bool {
	// With every value that a row now has, reads under a pin can tell by the pin alone that it does not enter.
	byValue := keyed && w.setsEveryValue && (w.inserts || w.keyValues())
	start := len(w.tags)
	for i := range w.set {
		column, o := w.set[i].column, &w.set[i].value[0]
		if w.inKey(column) {
			if !w.keeps(column, o) {
				return false
			}
			continue
		}
		w.add(w.columnPart(partColumn, column))
		if !keyed {
			w.add(w.columnPart(partBulk, column))
			continue
		}
		if w.valued(column) {
			w.value(column, w.stored(column, o))
		}
		if !byValue {
			w.add(w.columnPart(partFiltered, column))
		}
	}
	// Even an UPDATE that sets only the key to itself changes PostgreSQL's system columns.
	if len(w.tags) == start && !w.inserts {
		return false
	}
	if len(w.tags) > start {
		w.add(w.part(partColumn))
		if !keyed {
			w.add(w.part(partBulk))
		}
	}
	return true
}

// keyValues adds the values of a composite key's columns, and reports whether it could.
func (w *writing) keyValues() bool {
	for _, column := range w.Key {
		if w.valued(column) {
			start := len(w.tags)
			if w.tags = w.appendPinnedValues(w.tags, w.pinOn(column), w.args, w.limit); len(w.tags) == start {
				return false
			}
		}
	}
	return true
}

// keeps reports whether a column is set to the one value that it is pinned to. Under a collation, an equal
// value need not be the same.
func (w *writing) keeps(column int, o *operand) bool {
	var buffer [1]datum
	was := w.pinned(buffer[:], w.pinOn(column), w.args)
	return len(was) == 1 && was[0] == w.stored(column, o) && w.Columns[column].Type != catalog.Text
}
