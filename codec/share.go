package codec

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
)

var seed = maphash.MakeSeed()

// A ColumnPool lets results share their Columns, which are most of a result of one row. It keeps a bounded number of
// lists. The zero value is ready, and it is safe for concurrent use.
type ColumnPool struct {
	lists [1024]atomic.Pointer[[]Column]
}

// Share gives r the pool's copy of its columns, and returns the bytes of r's Size that other results have paid for.
func (p *ColumnPool) Share(r *Result) (saved int) {
	const widest = 64
	if len(r.Columns) > widest {
		return 0
	}
	var hash uint64
	for i := range r.Columns {
		hash = hash*31 + maphash.String(seed, r.Columns[i].Name)
	}
	place := &p.lists[hash%uint64(len(p.lists))]
	if known := place.Load(); known != nil && slices.Equal(*known, r.Columns) {
		r.Columns = *known
		return (&Result{Columns: r.Columns}).Size()
	}
	own := slices.Clone(r.Columns)
	for i := range own {
		// A decoded name would keep its whole entry alive.
		own[i].Name, own[i].DatabaseType = strings.Clone(own[i].Name), strings.Clone(own[i].DatabaseType)
	}
	r.Columns = own
	place.Store(&own)
	return 0
}
