package deps

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Tags keep one invariant: if a write can change a read's result, the two share a tag. They are made from names and
// canonical values, so that they mean the same to every account, process and release.
//
// The tables below name the parts that are declared further down, with c for a column, k for a key and v for a value.
// So key(k) is partKey for k, and anyKey is partKey alone. The same goes for value and anyValue.
//
// Every read depends on its tables' own tags, which a write carries when nothing narrower is certain. Otherwise a
// write carries the tag partChanged, plus these (mutation.go):
//
//	INSERT          inserted, key(k) or anyKey, and value(c, v) or anyValue(c) for each column with value tags
//	DELETE by key   deleted, key(k)
//	UPDATE by key   column(c), key(k), filtered(c), and value(c, v) or anyValue(c), for each column set
//	other UPDATE    column(c) and bulk(c) for each column set
//
// An upsert combines INSERT and UPDATE. An UPDATE that may change a key, or a DELETE that is not by key, carries the
// table's own tag instead. An UPDATE by key leaves filtered out if it sets every column that has value tags.
//
// A read also depends, for each place where it names a table, on one of these (read.go):
//
//	by key          key(k) as asked, bulk(c) for the columns named, and anyKey unless every row was found
//	by result       key(k) as returned, bulk(c) for the columns named, and the ways for another row to enter: none
//	                after a unique match; value, anyValue and filtered under a match; else inserted and column
//	by scan         column(c) for the columns named, deleted, and value and anyValue under a match, else inserted
//	anything else   partChanged
//
// A match is a condition, such as c = v or c IN (...), that every row concerned must meet.
//
// A new rule for reads is a method like those that readTagger.source tries in turn, and one for writes belongs in
// writeTagger.all. If it needs something more from the text, add a field to sql.Query or sql.Mutation. A new kind
// of tag also needs a part below and its words in labels.go. Another release may share the log, so no write may
// stop carrying a tag that the older reads rely on. TestAWriteThatChangesAResultSharesATagWithIt checks the
// invariant against real servers.

// A part is a kind of tag within a table. The values are part of the log's format.
type part byte

const (
	// partChanged stands for any change to any row.
	partChanged  part = 'x'
	partInserted part = '+'
	partDeleted  part = '-'
	// partKey stands for the row with a key. Without one, it stands for a new row whose key is not known.
	partKey part = 'k'
	// partValue stands for a row that gets a value in a column. Without one, the value is not known.
	partValue part = 'v'
	// partColumn stands for an update of a column, and partBulk for one that names no key. Without a column, each
	// stands for any.
	partColumn part = 'c'
	partBulk   part = 'b'
	// partFiltered stands for an update of a column in a row whose other values are not known, and which may
	// therefore meet any match.
	partFiltered part = 'f'
)

// A table is a relation that a statement involves, with what is needed to make its tags.
type table struct {
	*catalog.Relation
	tag    invalidate.Tag
	family sql.Family
	// indirect is set if the statement also reaches it through code or a foreign key.
	indirect bool
}

// hasRowTags reports whether the table's rows can be told apart. A table without a Key may have columns that this
// account cannot see.
func (t *table) hasRowTags() bool {
	return !t.indirect && t.Kind == catalog.Table && len(t.Key) > 0 && len(t.Parents)+len(t.Children) == 0
}

// hasValueTags reports whether a column has value tags. A key of one column has key tags in their place.
func (t *table) hasValueTags(column int) bool {
	if len(t.Key) == 1 && t.Key[0] == column {
		return false
	}
	class := t.Columns[column].Type
	return class != catalog.Other && (class != catalog.Text || t.family == sql.MySQL)
}

func (t *table) part(p part) invalidate.Tag { return t.tag.Part([]byte{byte(p)}) }

func (t *table) columnPart(p part, column int) invalidate.Tag {
	return t.part(p).Part([]byte(t.Columns[column].Name))
}

// column returns the index of a column, or -1.
func (t *table) column(name string) int {
	for i := range t.Columns {
		if t.isNamed(i, name) {
			return i
		}
	}
	return -1
}

func (t *table) isNamed(column int, name string) bool {
	own := t.Columns[column].Name
	return own == name || len(own) == len(name) && t.family != sql.PostgreSQL && strings.EqualFold(own, name)
}

// visible returns the columns that * stands for.
func (t *table) visible() []int {
	columns := make([]int, 0, len(t.Columns))
	for i := range t.Columns {
		if !t.Columns[i].Invisible {
			columns = append(columns, i)
		}
	}
	return columns
}

func (t *table) inKey(column int) bool { return slices.Contains(t.Key, column) }

// A match says that every row concerned has one of some values in a column.
type match struct {
	column int
	values []sql.Value
}

// A rowSet is the rows of a table that meet some matches.
type rowSet struct {
	*table
	matches []match
}

// matchOn returns the values of the first match on a column, or none.
func (r *rowSet) matchOn(column int) []sql.Value {
	for _, m := range r.matches {
		if m.column == column {
			return m.values
		}
	}
	return nil
}

// A tagger gathers the tags of one execution.
type tagger struct {
	args arguments
	tags []invalidate.Tag
}

func (g *tagger) add(tag invalidate.Tag) { g.tags = append(g.tags, tag) }

// addKeys adds the tag of each key that the matches allow, repeats included, and returns their number. It adds
// nothing if they do not fix the key or allow more than room.
func (g *tagger) addKeys(r *rowSet, room int) int {
	var buffer [4]datum
	start := len(g.tags)
	g.add(r.part(partKey))
	for _, column := range r.Key {
		values := g.args.canonical(buffer[:0], r.table, match{column, r.matchOn(column)})
		end := len(g.tags)
		if len(values) == 0 || len(values)*(end-start) > room {
			g.tags = g.tags[:start]
			return 0
		}
		// Each tag so far stands for the start of a key, and is extended by each value.
		for i := start; i < end; i++ {
			for _, v := range values[1:] {
				g.add(v.under(g.tags[i]))
			}
			g.tags[i] = values[0].under(g.tags[i])
		}
	}
	return len(g.tags) - start
}

// addValues adds the tag of each value that a match allows. It reports false, and adds nothing, if they are not
// all certain or are more than room.
func (g *tagger) addValues(t *table, m match, room int) bool {
	var buffer [4]datum
	values := g.args.canonical(buffer[:0], t, m)
	if len(values) == 0 || len(values) > room {
		return false
	}
	base := t.columnPart(partValue, m.column)
	for _, v := range values {
		g.add(v.under(base))
	}
	return true
}

// compact removes the repeats among tags[start:].
func compact(tags []invalidate.Tag, start int) []invalidate.Tag {
	slices.Sort(tags[start:])
	return tags[:start+len(slices.Compact(tags[start:]))]
}
