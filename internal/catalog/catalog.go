// Package catalog describes a database's relations and routines in terms common to all servers.
package catalog

import (
	"context"
	"strconv"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// Name is a schema and a name within it. Where the server ignores letter case, both are in lower case.
type Name = sql.Name

// Source reads a server's catalog. Calls never overlap. The cost of a call follows the names asked for, not
// the size of the database.
type Source interface {
	// Relations describes those of the names that exist. Every name has its schema.
	Relations(ctx context.Context, names []Name) ([]*Relation, error)
	// Routines describes every overload of those of the names that exist, built-in ones too. An operator is
	// asked for by its symbol, and answers as the functions behind it. On servers whose built-ins have no
	// schema, they answer to the empty one. Where routine names ignore letter case, Name is in lower case.
	Routines(ctx context.Context, names []Name) ([]*Routine, error)
}

// ServerTriggers stands for PostgreSQL's triggers that no statement fires: those of a login, and of rows that a
// subscription applies. Routines answers to it, and to sql.EventTriggers, with code that calls any there are.
var ServerTriggers = Name{Schema: "pg_catalog", Name: "unprompted triggers"}

// Env is what a session adds to the meaning of names.
type Env struct {
	// Database tells apart same-named schemas of different databases on one server. It is the same for
	// every user, host name and replica, and empty where statements can reach all schemas of the server.
	Database string
	// Path has the schemas searched for an unqualified relation, in order.
	Path []string
	// RoutinePath has the schemas searched for an unqualified routine. A match in any of them counts.
	RoutinePath []string
	// FoldRelations and FoldRoutines are set where the server ignores letter case in such names.
	FoldRelations, FoldRoutines bool
	// Home, where locks are taken for each schema, is the schema whose locks this handle watches. Tables of
	// other schemas are not cached, and writes to them must answer to those schemas' locks. HomeOnly says
	// that this applies.
	Home     string
	HomeOnly bool
	// NonTransactional is set on servers with tables whose changes become visible before COMMIT.
	NonTransactional bool
	// ClockSkewed is set if the server's clock is too far from ours to tell when its date changes.
	ClockSkewed bool
}

// ClockSkewed judges the Unix time, in whole seconds, that a server has just given to a query sent at asked. What it
// lets pass is within two seconds of our clock, give or take the round trip.
func ClockSkewed(serverTime string, asked time.Time) bool {
	seconds, err := strconv.ParseInt(serverTime, 10, 64)
	return err != nil || seconds < asked.Unix()-1 || seconds > time.Now().Unix()+1
}

// Code is SQL kept in the catalog: a view's query, a routine's body, a default, a policy.
type Code struct {
	// Hidden is set if the account cannot read the code or it is not SQL. It may then do anything.
	Hidden bool
	// Text is a query, a bare expression, a script or a procedural block.
	Text   string
	Syntax sql.Syntax
	// Path resolves the code's unqualified names. Nil means the path of whoever runs it.
	Path []string
	// Variables has what the code can name like a column, though no table in its text has it: a routine's
	// parameters, by name and as $1, or the columns of a policy's table. Only Name and Temporal count.
	Variables []Column
}

// Kind is a class of relations.
type Kind uint8

// The classes of relations.
const (
	// Table holds rows that only statements change. That includes a materialized view.
	Table Kind = iota
	// View is read and written through its Definition.
	View
	// Live changes by itself and changes nothing else when written: a system catalog, a sequence.
	Live
	// Remote has rows kept elsewhere, perhaps in other tables: a foreign, federated, merge or virtual table.
	// It is never cached, and writing it may change any table.
	Remote
)

// Relation is a table, a view or anything else that FROM can name.
type Relation struct {
	Name       Name
	Kind       Kind
	Definition Code
	// Bypass, if not empty, is the reason why reading it is never cached, whatever its Kind.
	Bypass bypass.Reason

	// Parents and Children are the direct links of partitioning and inheritance.
	Parents, Children []Name
	// Columns has every column in order, invisible ones included.
	Columns []Column
	// Key indexes Columns with the primary key. It is empty if there is none, or if it is deferrable.
	Key []int
	// Replaces is set if a plain INSERT or UPDATE can delete other rows, as by ON CONFLICT REPLACE.
	Replaces bool
	// NonTransactional is set if changes become visible before COMMIT.
	NonTransactional bool
	// TimeOfDay is set if a column holds times that the server completes from today's date.
	TimeOfDay bool

	// References has the foreign keys that point here, from any schema, whatever their actions.
	References []Reference
	// Triggers has all code that a write runs: triggers, rules, and defaults and checks that call routines.
	Triggers []Trigger
	// HiddenTriggers, if not empty, says that the account may not see all Triggers and References, so that a write
	// may change any table. It names the grant or option that would help, and is logged once.
	HiddenTriggers string

	// RowSecurity is set if rows are filtered by who asks; Policies has the filters.
	RowSecurity bool
	Policies    []Code
}

// Type is a class of column types by how far equality can be judged outside the database.
type Type uint8

// The classes of column types.
const (
	// Other promises nothing.
	Other Type = iota
	// Integer holds whole numbers from Column.Min to Column.Max, stored and compared exactly.
	Integer
	// UUID is a native type that stores and compares 128 bits.
	UUID
	// Text compares under a collation: two different strings may be equal.
	Text
	// ExactText stores a string as given and compares byte for byte, within Column.Max characters if that
	// is not zero.
	ExactText
)

// Column is one column of a table.
type Column struct {
	// Name is in lower case where the server ignores letter case in column names.
	Name     string
	Type     Type
	Min, Max int64
	// Unique is set if an immediate, total unique index has this column alone, under its own collation.
	Unique bool
	// AutoIncrement is set where inserting 0 or NULL stores a generated number.
	AutoIncrement bool
	// Computed is set if any write to the row can change it: a generated or ON UPDATE column.
	Computed bool
	// Invisible is set if * and an INSERT without a column list leave it out.
	Invisible bool
	// Temporal is set, on PostgreSQL, if it holds dates or times.
	Temporal bool
}

// Reference is a foreign key, seen from the table that it points to.
type Reference struct {
	Child Name
	// Columns are the referenced columns, ChildColumns the referring ones.
	Columns, ChildColumns []string
	// OnDelete and OnUpdate say what happens to the child's rows: Delete, Update, or zero for nothing.
	OnDelete, OnUpdate sql.Op
}

// Action is what a foreign key's rule, as SQL spells it, does to the child, given what CASCADE would do. A rule
// that is not known may do either.
func Action(rule string, cascade sql.Op) sql.Op {
	switch rule {
	case "RESTRICT", "NO ACTION":
		return 0
	case "CASCADE":
		return cascade
	case "SET NULL", "SET DEFAULT":
		return sql.Update
	}
	return cascade | sql.Update
}

// Trigger is code that runs when a relation is written in one of the ways in On.
type Trigger struct {
	On sql.Op
	// Calls, if it has a Name, is a trigger function, which is handed the row. Otherwise Code runs.
	Calls Name
	Code  Code
	// Deferred is set if it may run as late as COMMIT.
	Deferred bool
}

// Behaviour is what a routine may do.
type Behaviour uint8

// The behaviours, from least to most far-reaching.
const (
	// Pure gives a result fixed by its arguments and the settings in the session's key.
	Pure Behaviour = iota
	// ReadsSetting reads a setting that may not be in the session's key, as current_setting does.
	ReadsSetting
	// Volatile changes no table, but may answer differently each time: clocks, sequences, advisory locks.
	Volatile
	// SetsSession is Volatile and may change session settings, as set_config does.
	SetsSession
	// AsWritten does what its Body says.
	AsWritten
	// Anything may change rows, the schema and the session.
	Anything
)

// Routine is a function, a procedure, an aggregate or an operator.
type Routine struct {
	Name      Name
	Behaviour Behaviour
	Body      Code
	// BuiltIn is set for the server's own routines, which no DDL changes.
	BuiltIn bool
	// Attribute is set if it can be called without parentheses, as PostgreSQL's row.name.
	Attribute bool
	// ReadOnly is set if the server refuses writes in it, which bounds what a Hidden body can do.
	ReadOnly bool
	// Declared is set if its author promises a result fixed by arguments and tables: IMMUTABLE, STABLE,
	// DETERMINISTIC. Without it the result is never cached.
	Declared bool
	// Temporal is set if it stands for a type that has a date or a time as a part.
	Temporal bool
}
