package sql

// A Query is what the text of a read says about the rows and columns that its result is made of.
type Query struct {
	// Limited is set if the query, or one within it, keeps only some of its rows.
	Limited bool
	// OrderBy has the leading terms of the outermost ORDER BY, for as long as each is a column or a position. It is
	// empty if a subquery has a limit, because the rows that that picks can show anywhere in the result.
	OrderBy []SortKey

	// Selects has every SELECT in the text, the outermost first. It is empty, and the fields below mean nothing,
	// unless the parser has understood every FROM clause and knows that the query reads nothing else.
	Selects []*Select
	Params  Params
	// Mentions has every word that may be a column. It takes no account of scopes, and so errs towards more.
	Mentions []Mention
	// Outputs has the outermost select list, if each item is a column, a star or a constant. Anything more could
	// be an aggregate, a window or a function that returns sets, and leaves it empty.
	Outputs []Output
	// SortsByCall is set if the outermost ORDER BY has a parenthesis, and so may call an aggregate.
	SortsByCall bool
	// SortsByConstant is set if it has anything besides names, operators and directions. Servers take much for
	// the position of an output, as MariaDB takes TRUE for 1.
	SortsByConstant bool
}

// A Select is one SELECT, without those that it contains or is combined with.
type Select struct {
	Sources []Source
	// Where has some of the conditions that WHERE requires.
	Where []Condition
	// Offset is the number of rows skipped, or nil if none is given.
	Offset *Value
	// Star is set if the select list has a * without a qualifier.
	Star bool
	// Using is set by JOIN ... USING, after which a bare column name may belong to two tables.
	Using bool
	// Regrouped is set if a row of the result need not come from one row of each source but the optional ones:
	// by GROUP BY, HAVING, RIGHT JOIN, FULL JOIN, UNION, EXCEPT and INTERSECT.
	Regrouped bool
}

// A Source is one entry of a FROM clause.
type Source struct {
	// Table is zero for a subquery.
	Table Name
	// Alias is the table's own name if no other is given.
	Alias string
	// Optional is set for the right side of a LEFT JOIN.
	Optional bool
	// On has some of the conditions that its ON clause requires.
	On []Condition
}

// MayOwn reports whether the column is unqualified or qualified with this source.
func (s *Source) MayOwn(c Column) bool {
	if c.Schema != "" && s.Table != (Name{c.Schema, c.Table}) {
		return false
	}
	return c.Table == "" || c.Table == s.Alias
}

// A Column is a reference to a column, with the qualifiers that the text gives it.
type Column struct {
	Schema, Table, Name string
	// Star is set, in place of a Name, by * and table.*.
	Star bool
}

// A Condition says that a column equals one of some Values or, if there are none, the Other column.
type Condition struct {
	Column Column
	Values []Value
	Other  Column
}

// A Mention is a name that may be a column.
type Mention struct {
	Column
	// Clause is where it stands in the outermost SELECT, directly or within a subquery.
	Clause Clause
}

// An Output is one item of a select list. Its Column is zero if it is a constant.
type Output struct {
	Column
	Alias string
}

// A SortKey is a term of ORDER BY: the name of a column or, without one, the position of an output from one.
type SortKey struct {
	Name     string
	Position int
}

// Params has an entry for each argument that a statement takes, with the number of placeholders that use it.
type Params []int

// ValueKind is a class of Values.
type ValueKind uint8

// The classes of Values.
const (
	// AnyValue is an expression, or a literal of another kind than those below.
	AnyValue ValueKind = iota
	NullValue
	IntegerValue
	TextValue
	// ParamValue is a placeholder.
	ParamValue
	// ArrayValue is a placeholder that stands for all the elements of an array, as in = ANY($1).
	ArrayValue
)

// A Value is a literal or a placeholder. The zero Value is one that is not known.
type Value struct {
	Kind ValueKind
	Cast Cast
	// Arg is the position of a placeholder's argument, from zero.
	Arg  int
	Int  int64
	Text string
}

// Cast is a class of types that a Value is cast to. Each leaves a value that is already of its class as it is.
type Cast uint8

// The classes of casts.
const (
	NoCast Cast = iota
	ToInteger
	ToUUID
	ToText
)
