package follow

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// query runs one of the follower's own statements and returns every cell as text.
func query(ctx context.Context, db *sql.DB, text string, args ...driver.Value) (rows [][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = conn.Raw(func(inner any) (err error) {
		rows, err = dialect.Query(ctx, inner.(driver.Conn), text, args...)
		return err
	})
	return rows, err
}

// queryRow is query for a statement that gives one row.
func queryRow(ctx context.Context, db *sql.DB, text string, args ...driver.Value) ([]string, error) {
	rows, err := query(ctx, db, text, args...)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, sql.ErrNoRows
	}
	return rows[0], nil
}
