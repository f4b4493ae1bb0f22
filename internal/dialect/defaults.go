package dialect

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"iter"
	"reflect"
)

// LinkDefaults does for a driver package what database/sql/driver's own interfaces can. It is a Querier, and has the Reset
// and Alive of a DriverLink.
type LinkDefaults struct {
	// Dialled is the connection as its connector returned it, which may be another driver's wrapper.
	Dialled driver.Conn
}

// Query implements Querier.
func (c LinkDefaults) Query(ctx context.Context, text string, args ...string) ([][]string, error) {
	var values []driver.Value
	for _, arg := range args {
		values = append(values, arg)
	}
	return Query(ctx, c.Dialled, text, values...)
}

// Reset suits a driver whose ResetSession only checks the connection, and so never changes the session.
func (c LinkDefaults) Reset(ctx context.Context) (changed bool, err error) {
	if resetter, ok := c.Dialled.(driver.SessionResetter); ok {
		return false, resetter.ResetSession(ctx)
	}
	return false, nil
}

// Alive asks each layer, since a wrapper may not pass the question on.
func (c LinkDefaults) Alive() bool {
	for layer := range c.layers() {
		if validator, ok := layer.(driver.Validator); ok && !validator.IsValid() {
			return false
		}
	}
	return true
}

// Unwrap returns the connection of the driver whose package declares T, from beneath wrappers such as otelsql. It
// returns nil if a wrapper hides it. Drivers seldom export their connection's type, so it is known by its package.
func Unwrap[T any](c LinkDefaults) driver.Conn {
	for layer := range c.layers() {
		t := reflect.TypeOf(layer)
		if t.Kind() == reflect.Pointer && t.Elem().PkgPath() == reflect.TypeFor[T]().PkgPath() {
			return layer
		}
	}
	return nil
}

// layers yields the connection and then, for as long as each has a method that gives it, the one that it wraps.
func (c LinkDefaults) layers() iter.Seq[driver.Conn] {
	const maxLayers = 16 // A faulty wrapper could return itself.
	return func(yield func(driver.Conn) bool) {
		conn := c.Dialled
		for range maxLayers {
			if conn == nil || !yield(conn) {
				return
			}
			switch wrapper := conn.(type) {
			case interface{ Unwrap() driver.Conn }:
				conn = wrapper.Unwrap()
			case interface{ Raw() driver.Conn }:
				conn = wrapper.Raw()
			default:
				return
			}
		}
	}
}

// PrivateField follows a path of fields that a driver does not export, through pointers and interfaces. The result
// is not valid if there is no such path. The caller must then do without it, and needs a test that fails in that case.
func PrivateField(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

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
