package deps

import (
	"cmp"
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Description puts the tags of one execution into words.
type Description struct {
	Labels []Label
	// Advice says why tags are as wide as they are.
	Advice []string
}

// DescribeRead describes the tags of a cacheable query, both for a result that has rows and for one without.
func (p *Plan) DescribeRead(args []driver.NamedValue) Description {
	names := labels{Today: {Grain: GrainClock, Change: "the date changes"}}
	names.addTables(p.read, "the whole table is invalidated, as by a DELETE that names no key")
	var found, empty *codec.Result
	if r, ok := p.newReadTagger(args, nil); ok {
		found, empty = names.addQuery(r.boundQuery, r.args)
	}
	tags := p.ReadTags(args, found)
	for _, tag := range p.ReadTags(args, empty) {
		if !slices.Contains(tags, tag) {
			label := names[tag]
			label.Change += ", if the query did not find all that it asked for"
			names[tag] = label
			tags = append(tags, tag)
		}
	}

	d := names.describe(tags)
	for _, label := range d.Labels {
		name := label.Table.Name
		switch label.Change {
		case AnyChange:
			t := p.read[slices.IndexFunc(p.read, func(t *table) bool { return t.Name == label.Table })]
			d.advise(cmp.Or(t.whyWhole(), "The query is not of a form whose rows and columns can be told apart, so any write to "+
				name+" invalidates it. A SELECT with plain joins and positional arguments, and without WITH, depends on less."))
		case AnyInsert:
			d.advise("Every INSERT into " + name + " invalidates it. A query depends on fewer rows if it has " +
				"AND column = ? or IN (...) on the primary key or on an integer or UUID column, and returns the primary key.")
		}
	}
	return d
}

// DescribeWrite describes the tags that AppendWriteTags gave.
func (p *Plan) DescribeWrite(tags []invalidate.Tag, args []driver.NamedValue) Description {
	names := labels{}
	names.addTables(p.written, "every result that reads the table is invalidated")
	if p.mutation != nil {
		if bound, ok := p.mutation.params.bind(args); ok {
			names.addMutation(p.mutation, bound)
		}
	}
	d := names.describe(tags)
	for _, t := range p.written {
		if slices.Contains(tags, t.tag) {
			d.advise(cmp.Or(t.whyWhole(), "The rows that it writes in "+t.Name.Name+" are not known. They are for an INSERT, and "+
				"for an UPDATE or DELETE of one table with WHERE key = ? or IN (...) on the primary key, if it leaves that key alone."))
		}
	}
	return d
}

// whyWhole says why the table's rows cannot be told apart, or returns "".
func (t *table) whyWhole() string {
	switch name := t.Name.Name; {
	case t.hasRowTags() || t.Kind != catalog.Table:
		return ""
	case len(t.Parents)+len(t.Children) > 0:
		return name + " is partitioned or inherits, so it is tracked as a whole."
	case t.indirect:
		return name + " is reached through a view, routine, trigger or foreign key, so it is tracked as a whole. " +
			"Only what a statement does to a table by its own text is tracked by row."
	default:
		return name + " has no primary key that this account can see, so it is tracked as a whole. Give it one."
	}
}

// Warnings says what the account cannot see, and which grant would show it.
func (p *Plan) Warnings() []string {
	var d Description
	for _, w := range p.warnings {
		d.advise(w.message)
	}
	return d.Advice
}

func (l labels) describe(tags []invalidate.Tag) Description {
	var d Description
	for _, tag := range tags {
		// Only the keys of a very long list go without names.
		d.Labels = append(d.Labels, cmp.Or(l[tag], Label{Grain: GrainRow, Change: "other rows that the statement names change"}))
	}
	grains := []Grain{GrainRow, GrainValue, GrainColumn, GrainTable}
	slices.SortFunc(d.Labels, func(a, b Label) int {
		byGrain := slices.Index(grains, a.Grain) - slices.Index(grains, b.Grain)
		return cmp.Or(compareNames(a.Table, b.Table), byGrain, cmp.Compare(a.Change, b.Change))
	})
	d.Labels = slices.Compact(d.Labels)
	return d
}

func (d *Description) advise(advice string) {
	if !slices.Contains(d.Advice, advice) {
		d.Advice = append(d.Advice, advice)
	}
}
