package bench

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// floor is a driver that does nothing: it answers every query with the same rows, already boxed and never copied.
type floor struct {
	names []string
	rows  [][]driver.Value
}

// floorOf returns a handle whose answer is that of the query on db.
func floorOf(db *sql.DB, query string, args ...any) *sql.DB {
	rows := testenv.Must(db.Query(query, args...))
	f := &floor{names: testenv.Must(rows.Columns())}
	for rows.Next() {
		row, dest := make([]driver.Value, len(f.names)), make([]any, len(f.names))
		for i := range row {
			dest[i] = (*any)(&row[i])
		}
		check(rows.Scan(dest...))
		f.rows = append(f.rows, row)
	}
	check(rows.Err())
	return roomy(sql.OpenDB(f))
}

func (f *floor) Connect(context.Context) (driver.Conn, error)                 { return f, nil }
func (f *floor) Driver() driver.Driver                                        { return nil }
func (f *floor) Prepare(string) (driver.Stmt, error)                          { return f, nil }
func (f *floor) Begin() (driver.Tx, error)                                    { return f, nil }
func (f *floor) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return f, nil }
func (f *floor) Commit() error                                                { return nil }
func (f *floor) Rollback() error                                              { return nil }
func (f *floor) Close() error                                                 { return nil }
func (f *floor) NumInput() int                                                { return -1 }
func (f *floor) Exec([]driver.Value) (driver.Result, error)                   { return driver.ResultNoRows, nil }
func (f *floor) Query([]driver.Value) (driver.Rows, error)                    { return &floorRows{floor: f}, nil }

func (f *floor) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return &floorRows{floor: f}, nil
}

type floorRows struct {
	*floor
	next int
}

func (r *floorRows) Columns() []string { return r.names }

func (r *floorRows) Next(dest []driver.Value) error {
	if r.next == len(r.rows) {
		return io.EOF
	}
	copy(dest, r.rows[r.next])
	r.next++
	return nil
}
