package deps

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// A boundQuery is a sql.Query whose names have been looked up in the catalog.
type boundQuery struct {
	params params
	// sources has every entry of every FROM clause whose table has row tags.
	sources []*source
	// allTagged is set if no entry is missing from sources.
	allTagged bool

	// The rest is set only if each row of the result is made of one row of each outer source, or none of an
	// optional one, and does not depend on the other rows of the result.
	outer   []*source
	outputs []output
	offset  *sql.Value
	// toOne is set if a row of the first outer source gives at most one row of the result.
	toOne bool
	// firstDecides is set if, moreover, the other outer sources have no say in which rows are returned.
	firstDecides bool
}

// A source is one entry of a FROM clause. Its table is nil for a view, a subquery or a table without row tags.
type source struct {
	*sql.Source
	rowSet
	// joinedByKey is set if it is joined by its whole key, so that a row before it matches at most one of its own.
	joinedByKey bool
	// mentioned says where the query mentions each column, and mentionedAll counts for all of them.
	mentioned    []clauses
	mentionedAll clauses
	// keyCells has the position in the result of each column of the key, or is nil.
	keyCells []int
}

// clauses is a set of parts of the outermost SELECT, subqueries included.
type clauses uint8

const (
	inList clauses = 1 << iota
	inFrom
	// inTail is for WHERE and all that follows it.
	inTail
	// selecting is for the parts that decide which rows are returned, and in what order.
	selecting = inFrom | inTail
)

// An output is one column of a result. It has no source if it is a constant.
type output struct {
	source *source
	column int
	// starred is set if its place rests on the catalog's order of columns.
	starred bool
}

// A fromClause is the sources of one SELECT.
type fromClause struct {
	sources []*source
	using   bool
}

// bindQuery returns nil if the query is not understood. named gives the table behind each name in FROM.
func bindQuery(q *sql.Query, named map[sql.Name]*table, family sql.Family) *boundQuery {
	if q == nil || len(q.Selects) == 0 {
		return nil
	}
	b := &boundQuery{params: newParams(q.Params, family), allTagged: true}
	var outermost fromClause
	var all []*source
	for i, sel := range q.Selects {
		from, ok := b.bindSelect(sel, named)
		if !ok {
			return nil
		}
		if i == 0 {
			outermost = from
		}
		all = append(all, from.sources...)
	}
	b.params.judge()
	for _, m := range q.Mentions {
		mention(all, m.Column, clauseOf(m))
	}
	b.bindRows(q, outermost)
	return b
}

func clauseOf(m sql.Mention) clauses {
	switch m.Clause {
	case sql.InSelectList:
		return inList
	case sql.InFrom:
		return inFrom
	}
	return inTail
}

// bindSelect reports false if the catalog lacks one of the tables.
func (b *boundQuery) bindSelect(sel *sql.Select, named map[sql.Name]*table) (from fromClause, ok bool) {
	from.using = sel.Using
	for i := range sel.Sources {
		s := &source{Source: &sel.Sources[i]}
		from.sources = append(from.sources, s)
		t := named[s.Table]
		if t == nil && s.Table.Name != "" {
			return from, false
		}
		// A policy filters by columns that the text does not name.
		if t == nil || !t.hasRowTags() || t.RowSecurity {
			b.allTagged = false
			continue
		}
		b.sources = append(b.sources, s)
		s.table, s.mentioned = t, make([]clauses, len(t.Columns))
		if sel.Star {
			s.mentionedAll = inList
		}
		s.joinedByKey = !slices.ContainsFunc(s.Key, func(column int) bool { return !from.joins(s, column) })
		for _, c := range s.On {
			if column := s.resolve(c.Column); column >= 0 {
				b.params.note(s.Columns[column].Type, c.Values...)
			}
		}
	}
	if sel.Offset != nil {
		b.params.note(catalog.Integer, *sel.Offset)
	}
	// The conditions of WHERE hold under outer joins too, since an equality rejects the rows that stand in for
	// missing ones. A number or a UUID tends to pick out fewer rows than a word does, so those come first.
	for _, words := range []bool{false, true} {
		for _, c := range sel.Where {
			s, column := from.resolve(c.Column)
			if s == nil || c.Values == nil {
				continue
			}
			class := s.Columns[column].Type
			if words == (class == catalog.Text || class == catalog.ExactText) {
				s.matches = append(s.matches, match{column, c.Values})
				b.params.note(class, c.Values...)
			}
		}
	}
	return from, true
}

// resolve returns the column that a reference certainly means if it means one of this source, or -1.
func (s *source) resolve(c sql.Column) int {
	if s.table == nil || c.Name == "" || !s.MayOwn(c) {
		return -1
	}
	return s.column(c.Name)
}

// resolve returns the column that a reference certainly means, or a nil source. Were it in a view or a subquery as
// well, the server would refuse the query.
func (f *fromClause) resolve(c sql.Column) (found *source, column int) {
	if c.Table == "" && f.using {
		return nil, -1
	}
	for _, s := range f.sources {
		if i := s.resolve(c); i >= 0 {
			if found != nil {
				return nil, -1
			}
			found, column = s, i
		}
	}
	return found, column
}

// joins reports whether the ON clause of s, the last source so far, equates one of its columns with a column of an
// earlier source that compares in the same way.
func (f *fromClause) joins(s *source, column int) bool {
	class := s.Columns[column].Type
	if class == catalog.Other || class == catalog.Text {
		return false
	}
	equates := func(own, other sql.Column) bool {
		if own.Table == "" || other.Table == "" || s.resolve(own) != column {
			return false
		}
		earlier, i := f.resolve(other)
		return earlier != nil && earlier != s && earlier.Columns[i].Type == class
	}
	return slices.ContainsFunc(s.On, func(c sql.Condition) bool {
		return equates(c.Column, c.Other) || equates(c.Other, c.Column)
	})
}

// systemColumns are in no catalog's list, and may change with any column or stand for one.
var systemColumns = []string{"ctid", "xmin", "xmax", "cmin", "cmax", "rowid", "_rowid_", "_rowid", "oid", "row_start", "row_end"}

// mention notes every column that a name may stand for. It knows nothing of scopes, and so errs towards more.
func mention(sources []*source, c sql.Column, where clauses) {
	isQualifier := func(s *source) bool { return strings.EqualFold(s.Alias, c.Table) }
	known := c.Table != "" && slices.ContainsFunc(sources, isQualifier)
	for _, s := range sources {
		if s.table == nil || known && !isQualifier(s) {
			continue
		}
		column := s.column(c.Name)
		switch {
		case column >= 0 && !c.Star:
			s.mentioned[column] |= where
		case c.Table != "":
			// After a qualifier comes a star, a system column or a function of the row.
			s.mentionedAll |= where
		case s.family == sql.PostgreSQL && c.Name == s.Alias, containsFold(systemColumns, c.Name):
			s.mentionedAll |= where
		}
	}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// mentionedIn reports whether the query may mention a column in any of the clauses.
func (s *source) mentionedIn(column int, where clauses) bool {
	return (s.mentioned[column]|s.mentionedAll)&where != 0
}

// bindRows works out what the rows of the result are made of, if that can be said.
func (b *boundQuery) bindRows(q *sql.Query, from fromClause) {
	if q.Selects[0].Regrouped || q.SortsByCall || len(from.sources) == 0 {
		return
	}
	usesOutputs := q.SortsByConstant || mayUseAlias(q)
	for _, m := range q.Mentions {
		if m.Clause != sql.InOrderBy {
			continue
		}
		s, _ := from.resolve(m.Column)
		if s == nil && m.Table != "" {
			return // PostgreSQL reads t.count as count(t).
		}
		usesOutputs = usesOutputs || s == nil
	}
	b.outputs = from.bindOutputs(q.Outputs)
	if b.outputs == nil {
		return
	}
	b.outer, b.offset = from.sources, q.Selects[0].Offset
	b.toOne, b.firstDecides = true, true
	for i, s := range b.outer {
		if usesOutputs {
			s.selectByList()
		}
		if s.table != nil {
			s.keyCells = keyCells(s, b.outputs)
		}
		if i > 0 {
			b.toOne = b.toOne && s.joinedByKey
			b.firstDecides = b.firstDecides && s.joinedByKey && s.Optional && !s.usedInTail()
		}
	}
}

// mayUseAlias reports whether a clause other than the select list may refer to an output by its alias.
func mayUseAlias(q *sql.Query) bool {
	const longestName = 64
	return slices.ContainsFunc(q.Outputs, func(o sql.Output) bool {
		// MySQL strips spaces and control characters from the front of an alias, and cuts a long one short.
		renamed := len(o.Alias) > longestName || strings.ContainsFunc(o.Alias, func(r rune) bool { return r <= ' ' || r > '~' })
		return renamed || o.Alias != "" && slices.ContainsFunc(q.Mentions, func(m sql.Mention) bool {
			return m.Clause != sql.InSelectList && m.Table == "" && strings.EqualFold(m.Name, o.Alias)
		})
	})
}

// selectByList counts the columns of the select list among those that decide which rows are returned.
func (s *source) selectByList() {
	for column, where := range s.mentioned {
		if where&inList != 0 {
			s.mentioned[column] |= inTail
		}
	}
	if s.mentionedAll != 0 {
		s.mentionedAll |= inTail
	}
}

func (s *source) usedInTail() bool {
	return s.mentionedAll&inTail != 0 || slices.ContainsFunc(s.mentioned, func(c clauses) bool { return c&inTail != 0 })
}

// bindOutputs returns the columns of the result, or nil if any of them is not known.
func (f *fromClause) bindOutputs(list []sql.Output) (outputs []output) {
	for _, o := range list {
		before := len(outputs)
		switch {
		case o.Star:
			outputs = f.appendStar(outputs, o.Column)
		case o.Name == "":
			outputs = append(outputs, output{})
		default:
			if s, column := f.resolve(o.Column); s != nil {
				outputs = append(outputs, output{source: s, column: column})
			}
		}
		if len(outputs) <= before {
			return nil
		}
	}
	return outputs
}

// appendStar appends the columns that a star stands for. It returns nil if they are not known.
func (f *fromClause) appendStar(outputs []output, star sql.Column) []output {
	for _, s := range f.sources {
		if !s.MayOwn(star) {
			continue
		}
		if s.table == nil || f.using {
			return nil
		}
		for _, column := range s.visible() {
			outputs = append(outputs, output{s, column, true})
		}
	}
	return outputs
}

func keyCells(s *source, outputs []output) []int {
	cells := make([]int, len(s.Key))
	for i, column := range s.Key {
		cells[i] = slices.IndexFunc(outputs, func(o output) bool { return o.source == s && o.column == column })
		if cells[i] < 0 {
			return nil
		}
	}
	return cells
}

// describes reports whether a result has the columns expected. It may not, if the catalog is out of date.
func (b *boundQuery) describes(result *codec.Result) bool {
	if result == nil || b.outputs == nil || len(result.Columns) != len(b.outputs) {
		return false
	}
	for i, o := range b.outputs {
		if !o.starred || !o.source.inKey(o.column) {
			continue
		}
		// MySQL's driver can put the table's name in front.
		name := strings.TrimPrefix(result.Columns[i].Name, o.source.Alias+".")
		if !o.source.isNamed(o.column, name) {
			return false
		}
	}
	return true
}
