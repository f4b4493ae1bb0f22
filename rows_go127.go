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
	if scanner, ok := r.conn.cache.dialect.(dialect.Scanner); ok && scanner.Native(dest) {
		link := func(dial bool) (dialect.Link, error) { return r.conn.engine.Link(context.Background(), dial) }
		return scanner.Scan(link, &r.result.Columns[i], value, dest)
	}
	return sql.ConvertAssign(scanCtx, dest, value)
}

func (s *stream) NextRow() error {
	if s.replaying() {
		return scanningReplay{s.ahead}.NextRow()
	}
	if scanner, ok := s.inner.Driver.(driver.RowsColumnScanner); ok {
		return s.inner.Moved(scanner.NextRow())
	}
	if s.row == nil {
		s.row = make([]driver.Value, len(s.Columns()))
	}
	return s.Next(s.row)
}

func (s *stream) ScanColumn(scanCtx driver.ScanContext, i int, dest any) error {
	if s.ahead != nil {
		return scanningReplay{s.ahead}.ScanColumn(scanCtx, i, dest)
	}
	if scanner, ok := s.inner.Driver.(driver.RowsColumnScanner); ok {
		return scanner.ScanColumn(scanCtx, i, dest)
	}
	return sql.ConvertAssign(scanCtx, dest, s.row[i])
}
