package rowtags

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// shape is what a query's text proves about the rows that it depends on.
type shape struct {
	placeholders int
	// sources has every entry of every FROM clause.
	sources []*source

	// The rest is set only if each row of the result is made of one row of each outer source, or none of an
	// optional one, and owes nothing to the other rows of the result.
	outer   []*source
	outputs []output
	offset  *operand
	// chain is set if a row of the first outer source gives at most one row of the result.
	chain bool
	// decorated is set if, moreover, the other outer sources have no say in which rows are returned.
	decorated bool
}

// parseShape returns nil for a query that it does not understand.
func parseShape(st *sqltext.Statement, tables []Table) *shape {
	ts := lex(st)
	if ts == nil {
		return nil
	}
	defer ts.release()
	p := queryParser{tables: tables}
	b, ok := p.parse(ts.all())
	if !ok {
		return nil
	}
	for _, s := range p.sources {
		for _, pin := range s.pins {
			ts.noteType(s.Columns[pin.column].Type, pin.operands)
		}
	}
	ts.forgetUntypedParams()
	mark(b.list, p.sources, inList)
	mark(cursor{ts, b.body.pos, b.tail.pos}, p.sources, inFrom)
	mark(b.tail, p.sources, inTail)
	sh := &shape{placeholders: ts.placeholders, sources: p.sources}
	if plain, byOutput := b.sortsPlainly(); plain && !b.irregular && len(b.sources) > 0 {
		sh.describeRows(b, byOutput)
	}
	return sh
}

func (sh *shape) describeRows(b *block, byOutput bool) {
	outputs, aliases := b.outputs()
	if outputs == nil {
		return
	}
	if byOutput || b.body.mentions(aliases) || slices.ContainsFunc(aliases, mayBeRenamed) {
		mark(b.list, b.sources, inTail)
		for _, s := range b.sources {
			if s.whole != 0 {
				s.whole |= inTail
			}
		}
	}
	sh.outer, sh.outputs, sh.offset = b.sources, outputs, b.offset
	joined := b.sources[1:]
	sh.chain = !slices.ContainsFunc(joined, func(s *source) bool { return !s.single })
	sh.decorated = sh.chain && !slices.ContainsFunc(joined, func(s *source) bool {
		return !s.optional || s.whole&inTail != 0 || slices.ContainsFunc(s.uses, func(u use) bool { return u&inTail != 0 })
	})
	for _, s := range b.sources {
		if s.table != nil {
			s.cells = keyCells(s, outputs)
		}
	}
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
func (sh *shape) describes(result *codec.Result) bool {
	if result == nil || sh.outputs == nil || len(result.Columns) != len(sh.outputs) {
		return false
	}
	for i, o := range sh.outputs {
		if o.starred && o.source.inKey(o.column) {
			// MySQL's driver can put the table's name in front.
			name := strings.TrimPrefix(result.Columns[i].Name, o.source.alias+".")
			if !sameColumn(name, o.source.Columns[o.column].Name, o.source.family) {
				return false
			}
		}
	}
	return true
}
