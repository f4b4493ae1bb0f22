package follow

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// query runs one of the follower's own statements and returns every cell as text.
func query(ctx context.Context, db *sql.DB, text string, args ...driver.Value) (rows [][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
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

// A checklist gathers what the server lacks, so that the user hears of all of it at once.
type checklist []string

func (c *checklist) require(met bool, fix string) {
	if !met {
		*c = append(*c, fix)
	}
}

func (c checklist) err() error {
	if len(c) == 0 {
		return nil
	}
	return errors.New("the server is not set up for the follower:\n- " + strings.Join(c, "\n- "))
}

var errMoved = errors.New("the DSN now leads to another server")

const needsPrimary = "the server is read-only or a replica: point the follower at the primary"
