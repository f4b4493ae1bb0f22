package rowtags

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

const (
	// maxSources and maxSelects bound the work of parsing one query.
	maxSources = 32
	maxSelects = 32
)

// source is one entry of a FROM clause.
type source struct {
	place
	// from indexes the query's tables. It is -1 for a subquery.
	from int
	// optional is set for the right side of a LEFT JOIN.
	optional bool
	// single is set if it is joined by its whole key, so that a row before it matches at most one of its own.
	single bool

	// uses has an entry for each column, and whole counts for all of them.
	uses  []use
	whole use
	// cells has the position in the result of each column of the key, or is nil.
	cells []int
}

// block is one SELECT, without those that it contains or is combined with.
type block struct {
	sources []*source
	// The select list, then the tokens from FROM on, and of those the ones from WHERE on and in ORDER BY.
	list, body, tail, order cursor
	// merged is set by USING, after which a bare column name may belong to two tables.
	merged bool
	// irregular is set if a row of the result need not come from one row of each source but the optional ones.
	irregular bool
	offset    *operand
}

// queryParser reads a query whose FROM clauses it understands in full. Expressions may be anything.
type queryParser struct {
	tables  []Table
	sources []*source
	selects int
}

// parse returns the outermost block of a query.
func (p *queryParser) parse(c cursor) (*block, bool) {
	for i := range c.list {
		t := &c.list[i]
		// SQLite reads "x IN name" as a query of that table.
		if t.role&refused != 0 || t.text == "in" && c.at(i+1).text != "(" && c.syntax.Family == sqltext.SQLite {
			return nil, false
		}
	}
	return p.query(c)
}

func (p *queryParser) query(c cursor) (*block, bool) {
	first, ok := p.block(&c)
	for ok && (c.take("union") || c.take("except") || c.take("intersect")) {
		_ = c.take("all") || c.take("distinct")
		first.irregular = true
		_, ok = p.block(&c)
	}
	return first, ok && c.done()
}

func (p *queryParser) block(c *cursor) (*block, bool) {
	if p.selects++; p.selects > maxSelects || !c.take("select") {
		return nil, false
	}
	b := &block{list: c.until(clause)}
	// After IS DISTINCT, FROM starts no clause.
	if !p.subqueries(b.list) || c.at(c.pos-1).text == "distinct" {
		return nil, false
	}
	b.body = *c
	if c.take("from") && !p.from(c, b) {
		return nil, false
	}
	b.tail = *c
	if c.take("where") {
		where := c.until(clause)
		if !p.subqueries(where) {
			return nil, false
		}
		b.pin(where.conditions(nil))
	}
	for _, words := range [][]string{{"group", "by"}, {"having"}} {
		if c.take(words...) {
			if b.irregular = true; !p.subqueries(c.until(clause)) {
				return nil, false
			}
		}
	}
	if c.take("order", "by") {
		if b.order = c.until(clause); !p.subqueries(b.order) {
			return nil, false
		}
	}
	b.markStar()
	return b, b.limit(c)
}

// limit takes LIMIT and OFFSET. Being strict here keeps a column named offset from hiding the rest of WHERE.
func (b *block) limit(c *cursor) bool {
	for {
		isOffset := c.take("offset")
		if !isOffset && !c.take("limit") {
			return true
		}
		count, ok := c.operand()
		if ok && c.take(",") {
			_, ok = c.operand()
			isOffset = true
		}
		if !ok {
			return false
		}
		if isOffset {
			offset := []operand{count}
			b.offset = &offset[0]
			c.noteType(catalog.Integer, offset)
		}
	}
}

// subqueries parses the queries within an expression.
func (p *queryParser) subqueries(c cursor) bool {
	for !c.done() {
		switch {
		case c.peek().text == "select":
			return false
		case c.peek().text == "(" && c.at(c.pos+1).text == "select":
			inner, _ := c.group()
			if _, ok := p.query(inner); !ok {
				return false
			}
		default:
			c.pos++
		}
	}
	return true
}

func (p *queryParser) from(c *cursor, b *block) bool {
	for optional := false; ; {
		s := p.source(c)
		if s == nil {
			return false
		}
		s.optional = optional
		b.sources = append(b.sources, s)
		if !p.joinCondition(c, b, s) {
			return false
		}
		switch optional = false; {
		case c.take(","), c.take("join"), c.take("inner", "join"), c.take("cross", "join"):
		case c.take("left", "join"), c.take("left", "outer", "join"):
			optional = true
		case c.take("right", "join"), c.take("right", "outer", "join"),
			// MySQL would read FULL as an alias.
			c.syntax.Family != sqltext.MySQL && (c.take("full", "join") || c.take("full", "outer", "join")):
			b.irregular = true
		default:
			return true
		}
	}
}

func (p *queryParser) source(c *cursor) *source {
	s := &source{from: -1}
	if inner, ok := c.group(); ok {
		if _, ok = p.query(inner); !ok {
			return nil
		}
		s.alias = c.alias("")
	} else {
		if s.name, s.alias, ok = c.tableName(); !ok {
			return nil
		}
		if s.from = slices.IndexFunc(p.tables, func(t Table) bool { return t.Name == s.name }); s.from < 0 {
			return nil
		}
		// A policy filters by columns that the text does not name.
		if t := &p.tables[s.from]; t.divisible() && !t.Relation.RowSecurity {
			s.table = &table{t.Relation, t.Tag, c.syntax.Family}
			s.uses = make([]use, len(t.Relation.Columns))
		}
	}
	if p.sources = append(p.sources, s); len(p.sources) > maxSources {
		return nil
	}
	return s
}

func (p *queryParser) joinCondition(c *cursor, b *block, s *source) bool {
	switch {
	case c.take("on"):
		on := c.until(clause | joining | comma)
		conditions := on.conditions(nil)
		s.single = s.table != nil && b.joinedByKey(s, conditions)
		for _, found := range conditions {
			if column := s.resolve(found.column); column >= 0 {
				c.noteType(s.Columns[column].Type, found.operands)
			}
		}
		return p.subqueries(on)
	case c.take("using"):
		b.merged = true
		columns, ok := c.group()
		for ; ok && !columns.done(); columns.pos++ {
			ok = columns.peek().word() || columns.peek().role == comma
		}
		return ok
	}
	return true
}

// joinedByKey reports whether the conditions equate each column of the last source's key with a column of an
// earlier source that compares in the same way.
func (b *block) joinedByKey(s *source, conditions []condition) bool {
	equates := func(own, other reference, column int) bool {
		class := s.Columns[column].Type
		if own.table == "" || other.table == "" || s.resolve(own) != column || class == catalog.Other || class == catalog.Text {
			return false
		}
		earlier, i := b.resolve(other)
		return earlier != nil && earlier != s && earlier.Columns[i].Type == class
	}
	for _, column := range s.Key {
		if !slices.ContainsFunc(conditions, func(c condition) bool {
			return equates(c.column, c.other, column) || equates(c.other, c.column, column)
		}) {
			return false
		}
	}
	return true
}

// resolve returns the column that a reference certainly means. Were it in a view or a subquery as well, the
// server would refuse the query.
func (b *block) resolve(r reference) (found *source, column int) {
	if r.table == "" && b.merged {
		return nil, -1
	}
	for _, s := range b.sources {
		if i := s.resolve(r); i >= 0 {
			if found != nil {
				return nil, -1
			}
			found, column = s, i
		}
	}
	return found, column
}

// pin gives the conditions of WHERE to their sources. They hold under outer joins too, since an equality
// rejects the rows that stand in for missing ones.
func (b *block) pin(conditions []condition) {
	// A number or a UUID tends to pick out fewer rows than a word does, so those come first.
	for _, words := range []bool{false, true} {
		for _, c := range conditions {
			s, column := b.resolve(c.column)
			if s == nil || c.operands == nil {
				continue
			}
			if class := s.Columns[column].Type; words == (class == catalog.Text || class == catalog.ExactText) {
				s.pins = append(s.pins, pin{column, c.operands})
			}
		}
	}
}
