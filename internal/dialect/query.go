package dialect

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
)

// Query runs one of the cache's own statements on a driver connection and returns every cell as text, with
// NULL as the empty string. The connection must be a driver.QueryerContext. Without arguments, no supported
// driver needs a prepared statement.
func Query(ctx context.Context, conn driver.Conn, text string, args ...driver.Value) (table [][]string, err error) {
	queryer, ok := conn.(driver.QueryerContext)
	if !ok {
		return nil, errors.New("the inner connection has no QueryContext")
	}
	rows, err := queryer.QueryContext(ctx, text, Named(args))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()

	cells := make([]driver.Value, len(rows.Columns()))
	for {
		if err := rows.Next(cells); errors.Is(err, io.EOF) {
			return table, nil
		} else if err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			var text sql.NullString
			if err := text.Scan(cell); err != nil {
				return nil, err
			}
			row[i] = text.String
		}
		table = append(table, row)
	}
}

// Named numbers positional arguments.
func Named(args []driver.Value) []driver.NamedValue {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}
