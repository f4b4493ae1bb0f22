package plan

import (
	"cmp"
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/rowtags"
	"github.com/cachedsql/cachedsql/invalidate"
)

// A Description puts the tags of one execution into words.
type Description struct {
	Labels []rowtags.Label
	// Advice says why tags are as wide as they are.
	Advice []string
}

// DescribeRead describes the tags of a cacheable query, both for a result that has rows and for one without.
func (p *Plan) DescribeRead(args []driver.NamedValue, env *catalog.Env) Description {
	labels, found, empty := p.read.Labels(args)
	p.nameTables(labels, env, "the whole table is invalidated, as by a DELETE that names no key")
	labels[Today] = rowtags.Label{Grain: rowtags.GrainClock, Change: "the date changes"}
	tags := p.ReadTags(args, found)
	for _, tag := range p.ReadTags(args, empty) {
		if label := labels[tag]; !slices.Contains(tags, tag) {
			label.Change += ", if the query did not find all that it asked for"
			labels[tag], tags = label, append(tags, tag)
		}
	}

	d := describe(labels, tags)
	var broad []catalog.Name
	for _, label := range d.Labels {
		switch {
		case label.Change == rowtags.AnyChange:
			d.advise(p.read.Advice(label.Table))
		case label.Change == rowtags.AnyInsert && !slices.Contains(broad, label.Table):
			broad = append(broad, label.Table)
			d.advise("Every INSERT into " + label.Table.Name + " invalidates it. A query depends on fewer rows if it has " +
				"AND column = ? or IN (...) on the primary key or on an integer or UUID column, and returns the primary key.")
		}
	}
	return d
}

// DescribeWrite describes the tags that AppendWriteTags gave.
func (p *Plan) DescribeWrite(tags []invalidate.Tag, args []driver.NamedValue, env *catalog.Env) Description {
	labels := rowtags.Labels{}
	if p.write != nil {
		labels = p.write.Labels(args)
	}
	const whole = "every result that reads the table is invalidated"
	p.nameTables(labels, env, whole)
	d := describe(labels, tags)
	for _, t := range p.written {
		switch why := t.Obstacle(); {
		case !slices.Contains(tags, t.Tag):
		case why != "":
			d.advise(why)
		default:
			d.advise("The rows that it writes in " + t.Relation.Name.Name + " are not known. They are for an INSERT, and for an UPDATE or " +
				"DELETE of one table with WHERE key = ? or IN (...) on the primary key, if it leaves that key alone.")
		}
	}
	return d
}

// SameKeys reports whether two results of a cacheable query are known to be made of the same rows of its tables.
func (p *Plan) SameKeys(args []driver.NamedValue, a, b *codec.Result) bool {
	return p.read.Keyed(args, a) && slices.Equal(p.ReadTags(args, a), p.ReadTags(args, b))
}

// Warnings says what the account cannot see, and which grant would show it.
func (p *Plan) Warnings() []string {
	var d Description
	for _, n := range p.warnings {
		_, message := n.text()
		d.advise(message)
	}
	return d.Advice
}

func (p *Plan) nameTables(labels rowtags.Labels, env *catalog.Env, change string) {
	for _, name := range p.Relations {
		labels[invalidate.Table(env.Database, name.Schema, name.Name)] = rowtags.Label{Table: name, Grain: rowtags.GrainTable, Change: change}
	}
}

func describe(labels rowtags.Labels, tags []invalidate.Tag) Description {
	var d Description
	for _, tag := range tags {
		label, named := labels[tag]
		if !named {
			// Only the keys of a very long list go without names.
			label = rowtags.Label{Grain: rowtags.GrainRow, Change: "other rows that the statement names change"}
		}
		d.Labels = append(d.Labels, label)
	}
	grains := []rowtags.Grain{rowtags.GrainRow, rowtags.GrainValue, rowtags.GrainColumn, rowtags.GrainTable}
	slices.SortFunc(d.Labels, func(a, b rowtags.Label) int {
		return cmp.Or(cmp.Compare(a.Table.Schema, b.Table.Schema), cmp.Compare(a.Table.Name, b.Table.Name),
			slices.Index(grains, a.Grain)-slices.Index(grains, b.Grain), cmp.Compare(a.Change, b.Change))
	})
	d.Labels = slices.Compact(d.Labels)
	return d
}

func (d *Description) advise(advice string) {
	if advice != "" && !slices.Contains(d.Advice, advice) {
		d.Advice = append(d.Advice, advice)
	}
}
