package codec

import (
	"bytes"
	"database/sql/driver"
	"time"
	"unsafe"
)

const (
	cellSize   = int(unsafe.Sizeof(driver.Value(nil)))
	columnSize = int(unsafe.Sizeof(Column{}))
)

// Keep returns v in a form that outlives the driver's next call, and about how many bytes of heap it holds as
// one of a Result's Cells. It reports false for a type that Cells cannot have.
func Keep(v driver.Value) (kept driver.Value, size int, ok bool) {
	if size, ok = sizeOf(v); !ok {
		return nil, 0, false
	}
	if b, isBytes := v.([]byte); isBytes {
		b = bytes.Clone(b)
		return b[:len(b):len(b)], size, true
	}
	return v, size, true
}

// Size returns about how many bytes of heap r holds.
func (r *Result) Size() int {
	total := cap(r.Columns)*columnSize + (cap(r.Cells)-len(r.Cells))*cellSize
	for i := range r.Columns {
		total += len(r.Columns[i].Name) + len(r.Columns[i].DatabaseType)
	}
	for _, v := range r.Cells {
		size, _ := sizeOf(v)
		total += size
	}
	return total
}

func sizeOf(v driver.Value) (int, bool) {
	switch v := v.(type) {
	case nil, bool:
		return cellSize, true
	case int64, uint64, float32, float64:
		return cellSize + 8, true
	case string:
		return cellSize + int(unsafe.Sizeof(v)) + allocated(len(v)), true
	case []byte:
		return cellSize + int(unsafe.Sizeof(v)) + allocated(len(v)), true
	case time.Time:
		return cellSize + int(unsafe.Sizeof(v)), true
	}
	return 0, false
}

// allocated allows for the allocator's rounding, which averages a sixteenth.
func allocated(n int) int { return (n + n/16 + 7) &^ 7 }
