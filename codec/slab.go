package codec

import (
	"database/sql/driver"
	"time"
	"unsafe"
)

// slab turns values into cells with one allocation for many, where a conversion would make one for each.
type slab[T int64 | float64 | string | []byte | time.Time] struct {
	items []T
	used  int
	// first is the first value, converted in the ordinary way. The others borrow its type word.
	first driver.Value
}

// boxed is the layout of an empty interface that holds one of a slab's types.
type boxed struct{ typ, value unsafe.Pointer }

// put stores v in the cell. If the slab is full, it makes room for n more values.
func (s *slab[T]) put(cell *driver.Value, v T, n int) {
	if s.first == nil {
		s.first = v
		*cell = s.first
		return
	}
	if s.used == len(s.items) {
		s.items, s.used = make([]T, n), 0
	}
	item := &s.items[s.used] // written this once, as the value in an interface must never change
	s.used++
	*item = v
	*(*boxed)(unsafe.Pointer(cell)) = boxed{(*boxed)(unsafe.Pointer(&s.first)).typ, unsafe.Pointer(item)}
}
