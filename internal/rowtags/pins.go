package rowtags

import (
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// pin says that every row concerned has one of some values in a column.
type pin struct {
	column   int
	operands []operand
}

// place is a table where a statement names it.
type place struct {
	// table is nil for a view, a subquery or a table that is not divisible.
	*table
	name  sqltext.Name
	alias string
	pins  []pin
}

// resolve returns the column that a reference certainly means if it means one of this table, or -1.
func (p *place) resolve(r reference) int {
	if p.table == nil || r.table != "" && r.table != p.alias ||
		r.schema != "" && p.name != (sqltext.Name{Schema: r.schema, Name: r.table}) {
		return -1
	}
	return p.column(r.name)
}

func (p *place) pinOn(column int) *pin {
	if i := slices.IndexFunc(p.pins, func(p pin) bool { return p.column == column }); i >= 0 {
		return &p.pins[i]
	}
	return nil
}

// given returns the values of a pin as they are sent, in buffer if they fit, or none if they are of several
// kinds: MySQL compares a mixed list as floats.
func (t *table) given(buffer []datum, p *pin, args []driver.NamedValue) []datum {
	values, class := buffer[:0], t.Columns[p.column].Type
	for i := range p.operands {
		switch o := &p.operands[i]; {
		case !o.array:
			values = append(values, o.value(args, class))
		case o.suits(class):
			values = appendElements(values, args[o.arg-1].Value)
		}
	}
	if slices.ContainsFunc(values, func(d datum) bool { return d.kind != values[0].kind }) {
		return nil
	}
	return values
}

// pinned returns the canonical values of a pin, or none unless all are certain.
func (t *table) pinned(buffer []datum, p *pin, args []driver.NamedValue) []datum {
	if p == nil || len(p.operands) > invalidate.MaxTags {
		return nil
	}
	values := t.given(buffer, p, args)
	for i := range values {
		var ok bool
		if values[i], ok = t.canonical(p.column, values[i]); !ok {
			return nil
		}
	}
	return values
}

// appendPinnedKeys appends the tag of each key that the pins allow, repeats included. It appends nothing if
// they leave the key open or allow more than room.
func (p *place) appendPinnedKeys(dst []invalidate.Tag, args []driver.NamedValue, room int) []invalidate.Tag {
	var buffer [4]datum
	start := len(dst)
	dst = append(dst, p.part(partKey))
	for _, column := range p.Key {
		values, end := p.pinned(buffer[:], p.pinOn(column), args), len(dst)
		if len(values) == 0 || len(values)*(end-start) > room {
			return dst[:start]
		}
		for i := start; i < end; i++ {
			for _, v := range values[1:] {
				dst = append(dst, v.under(dst[i]))
			}
			dst[i] = values[0].under(dst[i])
		}
	}
	return dst
}

// appendPinnedValues appends the value tag of each value that a pin allows, as appendPinnedKeys does keys.
func (t *table) appendPinnedValues(dst []invalidate.Tag, p *pin, args []driver.NamedValue, room int) []invalidate.Tag {
	var buffer [4]datum
	if values := t.pinned(buffer[:], p, args); len(values) <= room {
		base := t.columnPart(partValue, p.column)
		for _, v := range values {
			dst = append(dst, v.under(base))
		}
	}
	return dst
}
