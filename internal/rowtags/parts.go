// Package rowtags narrows the tags of simple statements from whole tables to rows and columns.
//
// It keeps one rule: if a write can change a read's result, the two share a tag. Whatever a strict grammar
// cannot prove gets a wider tag. Tags are made from names and canonical values, so that they mean the same
// to every account and process. Every read also depends on its tables' own tags, which a write carries when
// nothing narrower is certain.
//
// A write carries changed, and:
//
//	INSERT          came, key(k) or anyKey, and value(c, v) or anyValue(c) for each column that can pin
//	DELETE by key   went, key(k)
//	UPDATE by key   column(c), key(k), filter(c), and value(c, v) or anyValue(c), for each column set
//	other UPDATE    column(c) and bulk(c) for each column set
//
// A read depends, for each place where it names a table, on one of:
//
//	by key          key(k) as asked, bulk(c) for the columns named, and anyKey unless every row was found
//	by result       key(k) as returned, bulk(c) for the columns named, and the ways for another row to enter:
//	                none after a unique match, value, anyValue and filter under a pin, else came and column
//	scan            column(c) for the columns named, went, and value and anyValue under a pin, else came
//	anything else   changed
//
// A pin is a condition, such as c = v or c IN (...), that every row concerned must meet.
package rowtags

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// part is a kind of tag within a table. The values are part of the log's format. Without a column, partColumn
// and partBulk stand for any column.
type part byte

const (
	partChanged  part = 'x'
	partCame     part = '+'
	partWent     part = '-'
	partKey      part = 'k' // without a value, a row whose key is not known
	partValue    part = 'v' // without a value, a row whose value in the column is not known
	partColumn   part = 'c'
	partBulk     part = 'b'
	partFiltered part = 'f'
)

func (p part) of(table invalidate.Tag) invalidate.Tag { return table.Part([]byte{byte(p)}) }

// Table is a relation that a statement involves.
type Table struct {
	// Name is as the statement writes it, or zero if it does not stand where only a relation can.
	Name     sqltext.Name
	Relation *catalog.Relation
	Tag      invalidate.Tag
	// Indirect is set if the statement also reaches the relation through code or a foreign key.
	Indirect bool
}

// divisible reports whether the table's rows can be told apart. A table without a Key may have columns that
// this account cannot see.
func (t *Table) divisible() bool {
	r := t.Relation
	return !t.Indirect && r.Kind == catalog.Table && len(r.Key) > 0 && len(r.Parents)+len(r.Children) == 0
}

// table is a divisible Table on a family of servers.
type table struct {
	*catalog.Relation
	tag    invalidate.Tag
	family sqltext.Family
}

func (t *table) part(p part) invalidate.Tag { return p.of(t.tag) }

func (t *table) columnPart(p part, column int) invalidate.Tag {
	return t.part(p).Part([]byte(t.Columns[column].Name))
}

// column returns the index of a column, or -1.
func (t *table) column(name string) int {
	for i := range t.Columns {
		if own := t.Columns[i].Name; len(own) == len(name) && sameColumn(own, name, t.family) {
			return i
		}
	}
	return -1
}

func sameColumn(a, b string, family sqltext.Family) bool {
	return a == b || family != sqltext.PostgreSQL && strings.EqualFold(a, b)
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

// valued reports whether a column has value tags. A key of one column has key tags in their place.
func (t *table) valued(column int) bool {
	if len(t.Key) == 1 && t.Key[0] == column {
		return false
	}
	kind := t.Columns[column].Type
	return kind != catalog.Other && (kind != catalog.Text || t.family == sqltext.MySQL)
}

// compact removes the repeats among tags[start:].
func compact(tags []invalidate.Tag, start int) []invalidate.Tag {
	slices.Sort(tags[start:])
	return tags[:start+len(slices.Compact(tags[start:]))]
}
