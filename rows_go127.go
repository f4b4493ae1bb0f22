//go:build go1.27

package cachedsql

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

var (
	_ driver.RowsColumnScanner = scanningReplay{}
	_ driver.RowsColumnScanner = (*stream)(nil)
)

// cursor has the current row of inner rows that cannot scan by themselves.
type cursor struct{ row []driver.Value }

// A scanningReplay scans into all that the inner driver can, such as a slice for a PostgreSQL array.
type scanningReplay struct{ *replay }

func (r *replay) asRows() driver.Rows { return scanningReplay{r} }

func (r scanningReplay) NextRow() error {
	_, err := r.advance()
	return err
}

func (r scanningReplay) ScanColumn(scanCtx driver.ScanContext, i int, dest any) error {
	value := r.result.Cells[r.next-len(r.result.Columns)+i]
	if b, ok := value.([]byte); ok {
		switch dest.(type) {
		case *string, *[]byte, *any: // These get copies anyway.
		default:
			value = bytes.Clone(b)
		}
	}
	c := r.conn
	if scanner := c.cache.scanner; scanner != nil && scanner.Native(dest) {
		return scanner.Scan(func(dial bool) (_ dialect.Link, err error) {
			if dial {
				err = c.live.Wake(context.Background())
			}
			return c.live.Link(), err
		}, &r.result.Columns[i], value, dest)
	}
	return sql.ConvertAssign(scanCtx, dest, value)
}

func (s *stream) NextRow() error {
	if s.replaying() {
		return scanningReplay{s.ahead}.NextRow()
	}
	if scanner, ok := s.inner.(driver.RowsColumnScanner); ok {
		return s.note(scanner.NextRow())
	}
	if s.row == nil {
		s.row = make([]driver.Value, len(s.inner.Columns()))
	}
	return s.Next(s.row)
}

func (s *stream) ScanColumn(scanCtx driver.ScanContext, i int, dest any) error {
	if s.ahead != nil {
		return scanningReplay{s.ahead}.ScanColumn(scanCtx, i, dest)
	}
	if scanner, ok := s.inner.(driver.RowsColumnScanner); ok {
		return scanner.ScanColumn(scanCtx, i, dest)
	}
	return sql.ConvertAssign(scanCtx, dest, s.row[i])
}
