//go:build !go1.27

package cachedsql

import "database/sql/driver"

// cursor has what driver.RowsColumnScanner needs, from Go 1.27 on.
type cursor struct{}

func (r *replay) asRows() driver.Rows { return r }
