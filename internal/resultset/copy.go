package resultset

import (
	"bytes"
	"database/sql/driver"
	"slices"
)

// CloneCell returns v in a form that outlives the driver's next call, and about how many bytes of heap it holds as
// a cell of a result. It reports false for a type that a result cannot hold.
func CloneCell(v driver.Value) (clone driver.Value, size int, ok bool) {
	size, ok = cellSize(v)
	if b, isBytes := v.([]byte); isBytes {
		v = slices.Clip(bytes.Clone(b))
	}
	return v, size, ok
}

// A Copier hands out the cells of cached results. It copies their bytes, which callers may change and keep.
// The zero value is ready. It is not safe for concurrent use.
type Copier struct {
	// free is the unused end of a buffer from which small copies are cut. MySQL's driver returns all text as bytes,
	// so an allocation for each copy would be a large part of a hit.
	free []byte
}

// Row copies cells into dest.
func (c *Copier) Row(dest, cells []driver.Value) {
	for i, cell := range cells {
		if b, ok := cell.([]byte); ok && len(b) > 0 {
			cell = c.clone(b)
		}
		dest[i] = cell
	}
}

// clone leaves no spare capacity, so that appending to one copy cannot overwrite the next.
func (c *Copier) clone(b []byte) []byte {
	const bufferSize = 1024
	n := len(b)
	if n > bufferSize/2 {
		return slices.Clip(bytes.Clone(b))
	}
	if n > len(c.free) {
		c.free = make([]byte, bufferSize)
	}
	clone := c.free[:n:n]
	c.free = c.free[n:]
	copy(clone, b)
	return clone
}
