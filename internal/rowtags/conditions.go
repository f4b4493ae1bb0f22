package rowtags

import (
	"database/sql/driver"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// operand is a literal or a placeholder. The zero operand is an expression whose value is not known.
type operand struct {
	literal datum
	// arg is a placeholder's position, from one.
	arg int
	// cast is the class of the type that it is cast to, if any.
	cast catalog.Type
	// array is set for the argument of ANY.
	array bool
}

// casts has the types that leave a canonical value of their class as it is.
var casts = map[string]catalog.Type{
	"smallint": catalog.Integer, "int": catalog.Integer, "integer": catalog.Integer, "bigint": catalog.Integer,
	"int2": catalog.Integer, "int4": catalog.Integer, "int8": catalog.Integer,
	"uuid": catalog.UUID, "text": catalog.ExactText, "varchar": catalog.ExactText,
}

// value returns the operand's value where it meets a column of the given class.
func (o *operand) value(args []driver.NamedValue, class catalog.Type) datum {
	switch {
	case !o.suits(class):
		return datum{}
	case o.arg > 0:
		return argument(args[o.arg-1].Value)
	}
	return o.literal
}

func (o *operand) suits(class catalog.Type) bool { return o.cast == catalog.Other || o.cast == class }

// operand takes a literal or a placeholder, with its cast.
func (c *cursor) operand() (o operand, ok bool) {
	sign := ""
	if c.at(c.pos+1).Kind == sqltext.Number && c.take("-") {
		sign = "-"
	}
	switch t := c.peek(); {
	case t.Kind == sqltext.Param:
		o.arg = t.Arg + 1
	case t.Kind == sqltext.Number:
		o.literal = parseInteger(sign + t.Text)
	case t.Kind == sqltext.String:
		if s, plain := t.Plain(); plain {
			o.literal = datum{kind: text, s: s}
		}
	case t.text == "null":
		o.literal.kind = null
	default:
		return o, false
	}
	c.pos++
	if c.take("::") {
		if o.cast = casts[strings.ToLower(c.peek().Text)]; o.cast == catalog.Other {
			return o, false
		}
		c.pos++
	}
	return o, true
}

// expression returns the operand that all of c is, or the zero one.
func (c cursor) expression() operand {
	if o, ok := c.operand(); ok && c.done() {
		return o
	}
	return operand{}
}

// condition says that a column equals one of some operands or, without any, another column.
type condition struct {
	column, other reference
	operands      []operand
}

// conditions appends some of the conditions that must hold for the expression to be true.
func (c cursor) conditions(dst []condition) []condition {
	before, start, betweens := len(dst), c.pos, 0
	mysql := c.syntax.Family == sqltext.MySQL
	for ; !c.done(); c.skip() {
		switch c.peek().text {
		case "or", "xor", ":=", "case", "select", ",":
			// Each binds less tightly than AND, or may hold an AND of its own.
			return dst[:before]
		case "||", "interval":
			if mysql {
				return dst[:before]
			}
		case "between":
			betweens++
		case "and":
			if betweens > 0 {
				betweens--
				continue
			}
			dst = cursor{c.tokens, start, c.pos}.term(dst)
			start = c.pos + 1
		}
	}
	return cursor{c.tokens, start, c.end}.term(dst)
}

// term appends what one term of a conjunction says, if all of it is understood.
func (c cursor) term(dst []condition) []condition {
	if inner, ok := c.group(); ok {
		if c.done() {
			return inner.conditions(dst)
		}
		return c.tuples(dst, inner)
	}
	column, ok := c.reference()
	if !ok {
		if o, ok := c.operand(); ok && c.take("=") {
			if column, ok = c.reference(); ok && c.done() {
				return append(dst, condition{column: column, operands: []operand{o}})
			}
		}
		return dst
	}
	found := condition{column: column}
	switch {
	case c.syntax.Family == sqltext.PostgreSQL && c.take("=", "any"):
		found.operands, ok = c.array()
	case c.take("in"):
		found.operands, ok = c.operands()
	case c.take("="):
		if found.other, ok = c.reference(); !ok {
			found.operands = make([]operand, 1)
			found.operands[0], ok = c.operand()
		}
	default:
		return dst
	}
	if !ok || !c.done() {
		return dst
	}
	return append(dst, found)
}

// operands takes a list in parentheses.
func (c *cursor) operands() ([]operand, bool) {
	inner, ok := c.group()
	if !ok || inner.peek().text == "select" {
		return nil, false
	}
	list := make([]operand, 0, (inner.end-inner.pos+1)/2)
	for !inner.done() {
		list = append(list, inner.item().expression())
	}
	return list, len(list) > 0
}

// array takes the parentheses after ANY, with one placeholder in them.
func (c *cursor) array() ([]operand, bool) {
	inner, ok := c.group()
	if !ok {
		return nil, false
	}
	o, ok := inner.operand()
	o.array = true
	return []operand{o}, ok && o.arg > 0 && (o.cast == catalog.Other || inner.take("[", "]")) && inner.done()
}

// tuples reads (a, b) IN ((1, 2), (3, 4)) as a IN (1, 3) AND b IN (2, 4), which it implies.
func (c cursor) tuples(dst []condition, columns cursor) []condition {
	var found []condition
	for !columns.done() {
		element := columns.item()
		column, ok := element.reference()
		if !ok || !element.done() {
			return dst
		}
		found = append(found, condition{column: column})
	}
	if !c.take("in") {
		return dst
	}
	rows, ok := c.group()
	if !ok || !c.done() || rows.done() {
		return dst
	}
	for !rows.done() {
		row := rows.item()
		values, ok := row.operands()
		if !ok || !row.done() || len(values) != len(found) {
			return dst
		}
		for i := range found {
			found[i].operands = append(found[i].operands, values[i])
		}
	}
	return append(dst, found...)
}
