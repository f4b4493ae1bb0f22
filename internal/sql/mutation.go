package sql

// A Mutation is a change to rows of one table. The parser makes one from an INSERT, UPDATE or DELETE that it
// understands, and anything else that knows of a change can fill one in. Only Table and Ops are required: each
// field that is left out makes the change stand for more rows.
type Mutation struct {
	Table Name
	// Ops is Insert, Update or Delete, or Insert|Update for an upsert.
	Ops Op
	// Params describes the placeholders among the Values, if there are any.
	Params Params

	// Before is what is known of the rows that an Update or a Delete changes, as they were. Each row meets every
	// Match.
	Before []Match
	// Set has every column that an Update may change, with its value afterwards. An upsert that lists none leaves
	// the rows that are already there alone.
	Set []Assignment

	// Rows has the rows that an Insert adds, or is empty if they are not known. Each has a Value for each of the
	// Columns or, if no Columns are given, for each column that * stands for.
	Rows    [][]Value
	Columns []string
	// ConflictColumns, in an upsert, are those whose clash with an existing row turns the insert into an update. It
	// is empty if any unique index may do that.
	ConflictColumns []string
}

// A Match says that a column has one of some values.
type Match struct {
	Column string
	Values []Value
}

// An Assignment gives a column a value.
type Assignment struct {
	Column string
	Value  Value
}

// Statement returns what the analysis of a statement with the same effect would be. It has no Text.
func (m *Mutation) Statement(syntax Syntax) *Statement {
	return &Statement{Syntax: syntax, Kind: Write, Targets: []Target{{m.Table, m.Ops, true}}, Mutation: m}
}
