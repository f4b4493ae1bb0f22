package value

import (
	"reflect"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/digest"
)

// KindOf stands for a type's name and structure. After a deployment that adds a field, an old value would still
// decode, with the field empty.
func KindOf[T any]() string { return kindFor[T]().name }

type kind struct {
	name string
	// fixed is set if the type says all about its values' structure. Structs can then travel without the names of
	// their fields, which halves the time to decode them.
	fixed bool
}

// kinds maps each reflect.Type to its *kind.
var kinds sync.Map

func kindFor[T any]() *kind {
	t := reflect.TypeFor[T]()
	known, ok := kinds.Load(t)
	if !ok {
		s := structure{seen: map[reflect.Type]bool{}}
		s.add(t)
		known, _ = kinds.LoadOrStore(t, &kind{digest.Of(s.parts...), !s.open})
	}
	return known.(*kind)
}

type structure struct {
	parts []string
	seen  map[reflect.Type]bool
	open  bool
}

func (s *structure) add(t reflect.Type) {
	s.parts = append(s.parts, t.PkgPath(), t.String(), t.Kind().String())
	if s.seen[t] {
		return
	}
	s.seen[t] = true
	s.open = s.open || t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(reflect.TypeFor[msgpack.CustomEncoder]())
	switch t.Kind() {
	case reflect.Map:
		s.add(t.Key())
		s.add(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.add(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				s.parts = append(s.parts, field.Name, field.Tag.Get("msgpack"))
				s.open = s.open || field.Anonymous && field.Type.Kind() == reflect.Pointer // If nil, it has no fields.
				s.add(field.Type)
			}
		}
	}
}
