package resultset

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/codec"
)

var seed = maphash.MakeSeed()

// A ColumnPool lets results share their descriptions of columns, which are two fifths of an entry of one row. It
// keeps a bounded number of them. The zero value is ready, and it is safe for concurrent use.
type ColumnPool struct {
	slots [1024]atomic.Pointer[[]codec.Column]
}

// Share gives r the pool's copy of its columns, and returns the bytes of r's Size that other results have paid for.
func (p *ColumnPool) Share(r *codec.Result) (saved int) {
	const mostColumns = 64
	if len(r.Columns) > mostColumns {
		return 0
	}
	var hash uint64
	for i := range r.Columns {
		hash = hash*31 + maphash.String(seed, r.Columns[i].Name)
	}
	slot := &p.slots[hash%uint64(len(p.slots))]
	if known := slot.Load(); known != nil && slices.Equal(*known, r.Columns) {
		r.Columns = *known
		return Size(&codec.Result{Columns: r.Columns})
	}
	own := slices.Clone(r.Columns)
	for i := range own {
		// A decoded string would keep its whole entry alive.
		own[i].Name = strings.Clone(own[i].Name)
		own[i].DatabaseType = strings.Clone(own[i].DatabaseType)
	}
	r.Columns = own
	slot.Store(&own)
	return 0
}
