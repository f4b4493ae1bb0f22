package inner

import (
	"cmp"
	"database/sql/driver"
	"io"
	"slices"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/engine"
	"github.com/cachedsql/cachedsql/internal/resultset"
)

// Rows are the inner driver's rows, with a record of the errors that they have met.
type Rows struct {
	// Driver is for the optional interfaces. The error of any call that moves it must be passed through Moved.
	Driver driver.Rows
	// stmt is set if it was prepared for these rows alone.
	stmt *Stmt

	closed            bool
	onClose           func(error)
	readErr, closeErr error

	// database/sql asks five things of each column in turn. described is the column that it last asked about since the
	// rows moved, and describedPlace counts from 1.
	described      codec.Column
	describedPlace int
}

func newRows(rows driver.Rows, err error) (*Rows, error) {
	if err != nil {
		return nil, err
	}
	return &Rows{Driver: rows}, nil
}

// OnClose has f called once the rows have been closed, with the first error that they have met.
func (r *Rows) OnClose(f func(error)) { r.onClose = f }

// TakeReadError returns the first error from moving on to a row, if there was one, and forgets it.
func (r *Rows) TakeReadError() error {
	err := r.readErr
	r.readErr = nil
	return err
}

// CloseError returns the error that the driver's Close gave.
func (r *Rows) CloseError() error { return r.closeErr }

// Describe returns all but the name of a column, as of the current row.
func (r *Rows) Describe(i int) codec.Column {
	if r.describedPlace != i+1 {
		r.described = resultset.Describe(r.Driver, i)
		r.describedPlace = i + 1
	}
	return r.described
}

// Moved records the outcome of a move to another row or result set, and returns it.
func (r *Rows) Moved(err error) error {
	r.describedPlace = 0
	if err != io.EOF && r.readErr == nil { //nolint:errorlint // As database/sql compares it.
		r.readErr = err
	}
	return err
}

// Close may be called again, and then does nothing.
func (r *Rows) Close() error {
	if r.closed {
		return nil
	}
	r.closed = true
	r.closeErr = r.Driver.Close()
	if r.stmt != nil {
		_ = r.stmt.Close() // As database/sql does.
	}
	if r.onClose != nil {
		r.onClose(cmp.Or(r.readErr, r.closeErr))
	}
	return r.closeErr
}

// ReadAhead reads rows until the end, an error or the limit. It closes them unless the result is truncated.
func (r *Rows) ReadAhead(limit engine.Limit) engine.Loaded {
	result := &codec.Result{Columns: resultset.Columns(r.Driver)}
	truncated := engine.Loaded{Result: result, Truncated: true}
	row := make([]driver.Value, len(result.Columns))
	if len(row) == 0 {
		return truncated // A result without columns cannot say how many rows it has.
	}

	var size int64
	for count := 1; r.Moved(r.Driver.Next(row)) == nil; count++ {
		storable := true
		result.Cells = slices.Grow(result.Cells, len(row))
		for _, cell := range row {
			kept, bytes, ok := resultset.CloneCell(cell)
			if !ok {
				// The value stays good until the driver's rows move on, which is after the caller has had it.
				kept = cell
				storable = false
			}
			result.Cells = append(result.Cells, kept)
			size += int64(bytes)
		}
		tooManyRows := limit.Rows > 0 && count > limit.Rows
		if !storable || size > limit.Bytes || tooManyRows {
			return truncated
		}
	}
	_ = r.Close() // It keeps its error.
	return engine.Loaded{Result: result, Err: cmp.Or(r.readErr, r.closeErr)}
}
