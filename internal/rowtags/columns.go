package rowtags

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// use is a set of the parts of the outermost block that name a column, subqueries included.
type use uint8

const (
	inList use = 1 << iota
	inFrom
	// inTail is for WHERE and all that follows it.
	inTail
	// selecting is for the uses that decide which rows are returned, and in what order.
	selecting = inFrom | inTail
)

// systemColumns are in no catalog's list, and may change with any column or stand for one.
var systemColumns = []string{"ctid", "xmin", "xmax", "cmin", "cmax", "rowid", "_rowid_", "_rowid", "oid", "row_start", "row_end"}

func (s *source) use(column int) use { return s.uses[column] | s.whole }

// markStar notes a bare * in the select list. Any other is a product, COUNT(*) or qualified.
func (b *block) markStar() {
	for list := b.list; !list.done(); {
		if item := list.item(); item.at(item.end-1).text == "*" && item.at(item.end-2).text != "." {
			for _, s := range b.sources {
				s.whole |= inList
			}
		}
	}
}

// mark notes every column that the tokens may name. It knows nothing of scopes, and so errs towards more.
func mark(c cursor, sources []*source, u use) {
	for i := c.pos; i < c.end; i++ {
		t := c.at(i)
		qualifier := ""
		if c.at(i-1).text == "." && c.at(i-2).word() {
			qualifier = c.at(i - 2).Ident(c.syntax)
		}
		if t.declared || !t.word() && (t.text != "*" || qualifier == "") {
			continue
		}
		known := qualifier != "" && slices.ContainsFunc(sources, func(s *source) bool { return s.answersTo(qualifier) })
		name := "*"
		if t.word() {
			name = t.Ident(c.syntax)
		}
		for _, s := range sources {
			if s.table == nil || known && !s.answersTo(qualifier) {
				continue
			}
			column := s.column(name)
			switch {
			case column >= 0 && t.word():
				s.uses[column] |= u
			case c.at(i+1).text == ".":
			case qualifier != "" || s.wholeRow(name):
				// After a qualifier comes a star, a system column or a function of the row.
				s.whole |= u
			}
		}
	}
}

func (s *source) answersTo(name string) bool { return strings.EqualFold(s.alias, name) }

// wholeRow reports whether a bare name that is none of the source's columns may yet depend on any of them.
func (s *source) wholeRow(name string) bool {
	return s.family == sqltext.PostgreSQL && s.alias == name || slices.ContainsFunc(systemColumns, func(system string) bool {
		return len(system) == len(name) && strings.EqualFold(system, name)
	})
}

// output is one column of a result. It has no source if it is a constant.
type output struct {
	source *source
	column int
	// starred is set if its place rests on the catalog's order of columns.
	starred bool
}

// outputs returns the columns of the result if each is a column or a number, and the aliases given to them.
// Anything more could be an aggregate, a window or a function that returns sets.
func (b *block) outputs() (outputs []output, aliases []string) {
	for list := b.list; !list.done(); {
		item := list.item()
		r, isName := item.reference()
		if isName && item.take(".", "*") || !isName && item.take("*") {
			if outputs = b.appendStar(outputs, r); outputs == nil || !item.done() {
				return nil, nil
			}
			continue
		}
		var out output
		if isName {
			if out.source, out.column = b.resolve(r); out.source == nil {
				return nil, nil
			}
		} else if _, ok := item.operand(); !ok {
			return nil, nil
		}
		if item.peek().text == "as" {
			aliases = append(aliases, item.alias(""))
		}
		if !item.done() {
			return nil, nil
		}
		outputs = append(outputs, out)
	}
	return outputs, aliases
}

// appendStar appends the columns of * or, if r has a name, of r.*. It returns nil if they are not known.
func (b *block) appendStar(outputs []output, r reference) []output {
	before := len(outputs)
	for _, s := range b.sources {
		if r.name != "" && r.name != s.alias {
			continue
		}
		if s.table == nil || b.merged || r.table != "" {
			return nil
		}
		for _, column := range s.visible() {
			outputs = append(outputs, output{s, column, true})
		}
	}
	if len(outputs) == before {
		return nil
	}
	return outputs
}

// sortsPlainly reports whether ORDER BY is free of calls, any of which could be an aggregate, and whether it
// may refer to an output column. That is ruled out only if it has nothing but the sources' columns, operators
// and directions: servers take much else for a position or a name, as MariaDB takes TRUE for 1.
func (b *block) sortsPlainly() (plain, byOutput bool) {
	for c := b.order; !c.done(); {
		t := c.peek()
		if t.text == "(" {
			return false, false
		}
		r, isName := c.reference()
		if !isName {
			byOutput = byOutput || t.Kind != sqltext.Operator && t.text != ","
			c.pos++
			continue
		}
		if s, _ := b.resolve(r); s != nil {
			continue
		}
		if r.table != "" {
			// PostgreSQL reads t.count as count(t).
			return false, false
		}
		byOutput = byOutput || !slices.ContainsFunc([]string{"asc", "desc", "nulls", "first", "last"}, t.Is)
	}
	return true, byOutput
}

// mayBeRenamed reports whether the server may know an output column by another name than this alias. MySQL
// strips spaces and control characters from the front, and cuts a long one short.
func mayBeRenamed(alias string) bool {
	const longestName = 64
	return len(alias) > longestName || strings.ContainsFunc(alias, func(r rune) bool { return r <= ' ' || r > '~' })
}

// mentions reports whether any of the names stands unqualified among the tokens.
func (c cursor) mentions(names []string) bool {
	for i := c.pos; i < c.end && len(names) > 0; i++ {
		if t := c.at(i); t.word() && !t.declared && c.at(i-1).text != "." {
			name := t.Ident(c.syntax)
			if slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) }) {
				return true
			}
		}
	}
	return false
}
