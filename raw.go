package cachedsql

import (
	"context"
	"database/sql/driver"
	"errors"
)

// Unwrap returns the inner driver's connection from the one that [database/sql.Conn.Raw] hands out. The cache
// cannot see what is done with it, so nothing is cached, in any process, from this call until the sql.Conn is
// closed or runs its next statement. Do not use the result after that.
func Unwrap(driverConn any) (driver.Conn, error) {
	c, ok := driverConn.(*conn)
	if !ok {
		return nil, errors.New("cachedsql: Unwrap needs a connection of a caching driver")
	}
	return c.unwrap()
}

// Unwrap is for libraries that look for this method. It returns nil where the function Unwrap fails.
func (c *conn) Unwrap() driver.Conn {
	inner, _ := c.unwrap()
	return inner
}

func (c *conn) unwrap() (driver.Conn, error) {
	// No grammar has this text, so it may do anything.
	x, err := c.begin(context.Background(), standIn("anything"), "")
	if err != nil {
		return nil, err
	}
	c.raw = &x
	return c.inner, nil
}

// rewrap ends the user's hold on the inner connection, if there is one.
func (c *conn) rewrap() {
	x := c.raw
	if x == nil {
		return
	}
	c.raw = nil
	var err error
	if !c.link.Alive() {
		err = errors.New("the connection broke")
	}
	x.end(err)
}

// skipped is a query that the database has not seen.
type skipped struct {
	text string
	args []driver.NamedValue
}

// rerun runs the last statement after all if it was a hit, for one that asks about it, as FOUND_ROWS() does.
func (c *conn) rerun(ctx context.Context) {
	if c.skipped.text == "" {
		return
	}
	q := call{text: c.skipped.text, args: c.skipped.args}
	if rows, err := c.run(ctx, &q, &execution{conn: c}); err == nil {
		_ = rows.Close() // The caller has had its result.
	}
}
