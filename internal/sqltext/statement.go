// Package sqltext reads SQL text without a catalog: it splits a statement into tokens and says what the
// statement names, calls and writes. Every answer errs towards "more": a name too many costs a cache miss,
// a name too few costs a stale row.
package sqltext

import (
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// Family is a group of servers that share a grammar.
type Family = sql.Family

// The supported grammars.
const (
	MySQL Family = iota + 1
	PostgreSQL
	SQLite
)

// Syntax is everything about a session that changes how its text is split into tokens.
type Syntax = sql.Syntax

// Name is an identifier with the qualifier written before it, if any, both without quotes. PostgreSQL names
// are folded and cut as the server does; the others keep the letter case of the text.
type Name = sql.Name

// EventTriggers is among the Calls of the PostgreSQL DDL that is not Unknown, such as CREATE TEMPORARY TABLE.
var EventTriggers = Name{"pg_catalog", "event triggers"}

// Kind says what a statement can do by its own text. What it does through routines, views and triggers is
// for the catalog to add. A script has the highest kind among its statements, and is never a Read.
type Kind uint8

// The kinds, from least to most far-reaching.
const (
	// Read is a single query whose own text writes nothing.
	Read Kind = iota
	// Harmless changes no shared row and has no result worth caching: SHOW, SET, BEGIN, SAVEPOINT, plain
	// EXPLAIN, CREATE TEMPORARY TABLE. Its Calls still run.
	Harmless
	// Write changes rows of its Targets, or runs the procedures in its Calls.
	Write
	// Unknown may change any row, the schema, privileges and the session: DDL, GRANT, dynamic SQL, and all
	// that is not understood.
	Unknown
)

// Op is a set of ways to change a table.
type Op = sql.Op

// The ways to change a table. An upsert is Insert|Update, REPLACE is Insert|Delete.
const (
	Insert Op = 1 << iota
	Update
	Delete
	Truncate
)

// Target is a relation that a statement may write.
type Target struct {
	Name Name
	Ops  Op
	// Certain is false for a name that may as well be an alias or a column, as in a multi-table UPDATE.
	Certain bool
}

// Tx is a statement's effect on the transaction of its connection.
type Tx uint8

// The effects on a transaction.
const (
	// TxNone leaves the transaction as it is. That includes savepoints, except on SQLite.
	TxNone Tx = iota
	// TxBegin starts a transaction at the session's isolation level. MySQL first commits the one before.
	TxBegin
	// TxCommit and TxRollback end the transaction and start no other.
	TxCommit
	TxRollback
	// TxUnclear may commit, roll back, begin, or change the isolation level: an implicit commit, BEGIN with
	// options, SET TRANSACTION, AND CHAIN, XA, SQLite's savepoints, a script with any transaction control.
	TxUnclear
)

// Effects is a set of changes to the state of the connection.
type Effects uint8

// The effects on a connection. An Unknown statement has Settings, Naming and Temporary.
const (
	// Settings may change a session setting. Assigning a user variable does not count.
	Settings Effects = 1 << iota
	// Naming, always with Settings, may change how text is lexed, what names resolve to or which triggers
	// fire: USE, search_path, role, sql_mode, the client encoding, session_replication_role, ATTACH.
	Naming
	// Local, with Settings, says that every such change ends with the transaction: SET LOCAL on PostgreSQL.
	Local
	// Temporary may create or drop a temporary table.
	Temporary
	// LocksTables and UnlocksTables are MySQL's LOCK TABLES and UNLOCK TABLES.
	LocksTables
	UnlocksTables
	// Recalls reads what the statement before left behind: FOUND_ROWS(), ROW_COUNT(), SHOW WARNINGS.
	Recalls
	// NextTx is MySQL's SET TRANSACTION without a scope, which the next transaction uses up.
	NextTx
)

// Hints are the @cache- directives in a statement's comments. Zero means not given.
type Hints struct {
	Off     bool
	TTL     time.Duration
	Stale   time.Duration
	MaxRows int
	// Malformed describes the first directive that could not be read, without quoting any SQL.
	Malformed string
}

// Statement is what the text alone tells about a statement, a script or a routine's body. It is read-only
// once Analyze has returned it. Its lists have no repeats.
type Statement struct {
	Text   string
	Syntax Syntax
	Kind   Kind

	// Names has everything that could name a relation. The chain a.b.c gives a, a.b and b.c.
	Names []Name
	// Tables has the Names that stand where only a relation can, less those of common table expressions.
	// If the catalog lacks one of them, the statement is not understood.
	Tables []Name
	// Calls has every function or procedure called, without syntax that only looks like a call, such as
	// IN (...), CAST(...), COALESCE(...) on PostgreSQL, a type's length or an alias's column list.
	Calls []Name
	// Operators has each distinct operator on PostgreSQL, where users can define them.
	Operators []string
	Targets   []Target
	// Procedure is set by CALL, which may commit and may return several result sets.
	Procedure bool
	// Cascade is set by TRUNCATE ... CASCADE.
	Cascade bool
	// Delayed is set by INSERT DELAYED, whose rows may arrive after it has returned.
	Delayed bool
	// TimeOfDay is set if the text may make a time without a date. MySQL completes one with today's date, and
	// PostgreSQL with today's offset from UTC.
	TimeOfDay bool
	// Conversions, on PostgreSQL, has the casts that read the clock unless the catalog rules that out.
	Conversions []Conversion

	// Volatile says why the text alone rules out caching, in a few fixed words such as "locking read",
	// "clock" or "user variable". It is empty if nothing does.
	Volatile bypass.Reason
	Tx       Tx
	Effects  Effects
	Hints    Hints

	// Assigns, in a trigger's body, has the columns of NEW that it may set, in lower case; "*" stands for any.
	Assigns []string
	// Passes, on MySQL, has the columns of NEW that stand among the arguments of a function. A stored function
	// may set them through an OUT parameter, and a built-in one cannot.
	Passes []string

	// Shape is the text without comments, with each literal and placeholder as ?, each list of them as one,
	// and cut to a bounded length. It is safe to log.
	Shape string
}
