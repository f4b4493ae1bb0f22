package value

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/digest"
)

// encodingName is part of every kind. Change it with the encoding, so that releases miss each other's values
// rather than misread them.
const encodingName = "exact 1"

// commonTypes can be held by an interface in a value of any kind.
var commonTypes = []any{
	false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
	float32(0), float64(0), []any{}, map[string]any{}, time.Time{}, time.Duration(0), json.Number(""), json.RawMessage{},
}

// KindOf returns a digest of a type's name and structure, and of the encoding. A cached value is read only as the
// kind that it was stored as, so after a deployment that adds a field the old values are misses.
func KindOf[T any]() string { return kindFor[T]().name }

// A kind is what the writer and the reader of a value both know from its static type.
type kind struct {
	name string
	// types lists the common types and all that the static type mentions. An interface's dynamic type is stored as
	// an index into it. Go cannot find a type by its name, so a reader could not make any other named type.
	types   []reflect.Type
	layouts map[reflect.Type]layout
}

// A layout says how a type is stored, where its reflect.Kind does not say it all.
type layout struct {
	// isTime is set for time.Time and for types that are defined as it.
	isTime bool
	// marshals is set if the type's own methods encode it.
	marshals bool
	// stored and omitted divide the indexes of a struct's fields. The omitted ones have to be zero.
	stored, omitted []int
}

// kinds maps each reflect.Type to its *kind.
var kinds sync.Map

func kindFor[T any]() *kind {
	t := reflect.TypeFor[T]()
	if known, ok := kinds.Load(t); ok {
		return known.(*kind)
	}
	k := &kind{layouts: map[reflect.Type]layout{}}
	description := k.add([]string{encodingName}, t)
	for _, common := range commonTypes {
		description = k.add(description, reflect.TypeOf(common))
	}
	k.name = digest.Of(description...)
	kinds.Store(t, k)
	return k
}

// add records t and the types that it mentions, and appends to the description all that decides how they are stored.
func (k *kind) add(description []string, t reflect.Type) []string {
	description = append(description, t.PkgPath(), t.String(), t.Kind().String())
	if slices.Contains(k.types, t) {
		return description
	}
	l := layoutOf(t)
	k.types = append(k.types, t)
	k.layouts[t] = l
	description = append(description, strconv.FormatBool(l.isTime), strconv.FormatBool(l.marshals))

	switch t.Kind() {
	case reflect.Map:
		description = k.add(description, t.Key())
		description = k.add(description, t.Elem())
	case reflect.Pointer, reflect.Slice:
		description = k.add(description, t.Elem())
	case reflect.Array:
		description = k.add(append(description, strconv.Itoa(t.Len())), t.Elem())
	case reflect.Struct:
		for _, i := range l.stored {
			description = k.add(append(description, t.Field(i).Name), t.Field(i).Type)
		}
	}
	return description
}

func layoutOf(t reflect.Type) layout {
	l := layout{marshals: implements[msgpack.CustomEncoder](t) || implements[msgpack.Marshaler](t)}
	if t.Kind() != reflect.Struct {
		return l
	}
	if t.ConvertibleTo(reflect.TypeFor[time.Time]()) {
		return layout{isTime: true}
	}
	for i := range t.NumField() {
		field := t.Field(i)
		// The exported fields of an embedded struct can be set even if its type is not exported.
		settable := field.IsExported() || embedsPlainStruct(field)
		if settable && field.Tag.Get("msgpack") != "-" {
			l.stored = append(l.stored, i)
		} else {
			l.omitted = append(l.omitted, i)
		}
	}
	// The standard marshalers often lose something, so they serve only where every field is out of reach.
	if len(l.stored) == 0 && !l.marshals {
		l.marshals = implements[encoding.BinaryMarshaler](t) || implements[encoding.TextMarshaler](t)
	}
	return l
}

// embedsPlainStruct reports whether the field is an embedded struct that is stored field by field.
func embedsPlainStruct(field reflect.StructField) bool {
	if !field.Anonymous || field.Type.Kind() != reflect.Struct {
		return false
	}
	l := layoutOf(field.Type)
	return !l.isTime && !l.marshals
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}
