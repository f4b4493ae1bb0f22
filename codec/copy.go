package codec

import (
	"bytes"
	"database/sql/driver"
)

// A Copier gives out the cells of results, with copies of the bytes, which callers may change and keep. Small ones
// share allocations. The zero value is ready, and it is for one goroutine.
type Copier struct {
	free  []byte
	boxes slab[[]byte]
	// made lets allocations grow, so that a connection that serves one hit does not pay for many.
	made int
}

// Row copies cells into dest.
func (c *Copier) Row(dest, cells []driver.Value) {
	dest = dest[:len(cells)]
	for i, cell := range cells {
		if b, ok := cell.([]byte); ok && len(b) > 0 {
			c.copyBytes(&dest[i], b)
		} else {
			dest[i] = cell
		}
	}
}

func (c *Copier) copyBytes(dest *driver.Value, b []byte) {
	const small, mostBytes, bytesPerBox = 512, 4096, 32
	n := len(b)
	if n > small {
		*dest = bytes.Clone(b)[:n:n]
		return
	}
	if n > len(c.free) {
		c.made = min(2*(c.made+n), mostBytes)
		c.free = make([]byte, c.made)
	}
	piece := c.free[:n:n]
	c.free = c.free[n:]
	copy(piece, b)
	c.boxes.put(dest, piece, 1+c.made/bytesPerBox)
}
