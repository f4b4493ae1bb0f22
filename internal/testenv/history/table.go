package history

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"sync"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

const (
	rowCount = 4
	halfSize = rowCount / 2
)

// condition is how a statement chooses rows. Each earns the cache's tags in another way.
type condition uint8

const (
	byKey condition = iota
	byHalf
	all
)

// statements holds the load's SQL by condition, with the database's placeholders.
type statements struct{ Select, Update [all + 1]string }

func statementsFor(d *testenv.Database) (s statements) {
	for c, where := range [...]string{byKey: " WHERE id = ?", byHalf: " WHERE half = ?", all: ""} {
		s.Select[c] = d.Rebind("SELECT id, v FROM register" + where)
		s.Update[c] = d.Rebind("UPDATE register SET v = ?" + where)
	}
	return s
}

// selection is a condition with its arguments, and the rows that they choose.
type selection struct {
	condition condition
	args      []any
	rows      rowSet
}

// selections starts with the keys, in order.
var selections = [...]selection{
	{byKey, []any{0}, 0b0001}, {byKey, []any{1}, 0b0010}, {byKey, []any{2}, 0b0100}, {byKey, []any{3}, 0b1000},
	{byHalf, []any{0}, 0b0011}, {byHalf, []any{1}, 0b1100},
	{all, nil, 0b1111},
}

// table runs the load's statements on one handle.
type table struct {
	db       *sql.DB
	sql      statements
	prepared bool
	stmts    sync.Map // text -> *sql.Stmt; they end with db
}

func (t *table) stmt(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := t.stmts.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := t.db.PrepareContext(ctx, query)
	if err == nil {
		t.stmts.Store(query, stmt)
	}
	return stmt, err
}

func (t *table) query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	if !t.prepared {
		return t.db.QueryContext(ctx, query, args...)
	}
	stmt, err := t.stmt(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(ctx, args...)
}

func (t *table) exec(ctx context.Context, query string, args []any) error {
	if !t.prepared {
		_, err := t.db.ExecContext(ctx, query, args...)
		return err
	}
	stmt, err := t.stmt(ctx, query)
	if err == nil {
		_, err = stmt.ExecContext(ctx, args...)
	}
	return err
}

// read returns the chosen rows' values. The wrong set of rows comes back as a value that nobody writes.
func (t *table) read(ctx context.Context, s selection) (values state, err error) {
	rows, err := t.query(ctx, t.sql.Select[s.condition], s.args)
	if err != nil {
		return values, err
	}
	defer rows.Close()
	var found rowSet
	for rows.Next() {
		var id uint8
		var value int64
		if err := rows.Scan(&id, &value); err != nil {
			return values, err
		}
		found ^= 1 << id
		values = values.with(1<<id, value)
	}
	if found != s.rows {
		values = values.with(s.rows, -1)
	}
	return values, rows.Err()
}

// pickWrite returns a way to store value, and the rows that will then hold it: none if it rolls back.
func (t *table) pickWrite(random *rand.Rand, value int64) (rowSet, func(context.Context) error) {
	// Transactions lock rows in the order of their keys.
	low, high := selections[random.IntN(halfSize)], selections[halfSize+random.IntN(halfSize)]
	n := random.IntN(10)
	switch {
	case n < 6:
		s := selections[random.IntN(len(selections))]
		return s.rows, func(ctx context.Context) error {
			return t.exec(ctx, t.sql.Update[s.condition], append([]any{value}, s.args...))
		}
	case n < 9:
		return low.rows | high.rows, func(ctx context.Context) error { return t.transact(ctx, value, (*sql.Tx).Commit, low, high) }
	default:
		return 0, func(ctx context.Context) error { return t.transact(ctx, value, (*sql.Tx).Rollback, low, high) }
	}
}

func (t *table) transact(ctx context.Context, value int64, end func(*sql.Tx) error, keys ...selection) error {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if _, err := tx.ExecContext(ctx, t.sql.Update[byKey], value, key.args[0]); err != nil {
			_ = tx.Rollback()
			return err
		}
	}
	return end(tx)
}
