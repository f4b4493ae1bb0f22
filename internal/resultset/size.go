package resultset

import (
	"database/sql/driver"
	"time"

	"github.com/cachedsql/cachedsql/codec"
)

// These are sizes in bytes on a 64-bit machine.
const (
	interfaceSize = 16
	numberSize    = 8
	stringSize    = 16
	sliceSize     = 24
	timeSize      = 24
	columnSize    = 80
)

// Size returns about how many bytes of heap r holds.
func Size(r *codec.Result) int {
	total := cap(r.Columns)*columnSize + (cap(r.Cells)-len(r.Cells))*interfaceSize
	for _, column := range r.Columns {
		total += len(column.Name) + len(column.DatabaseType)
	}
	for _, v := range r.Cells {
		size, _ := cellSize(v)
		total += size
	}
	return total
}

func cellSize(v driver.Value) (size int, ok bool) {
	switch v := v.(type) {
	case nil, bool:
		return interfaceSize, true
	case int64, uint64, float32, float64:
		return interfaceSize + numberSize, true
	case string:
		return interfaceSize + stringSize + allocated(len(v)), true
	case []byte:
		return interfaceSize + sliceSize + allocated(len(v)), true
	case time.Time:
		return interfaceSize + timeSize, true
	}
	return 0, false
}

// allocated allows for the allocator's rounding, which averages a sixteenth.
func allocated(n int) int { return (n + n/16 + 7) &^ 7 }
