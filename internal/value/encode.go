package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/timezone"
)

// The reader knows the static type, so a value is stored as little more than its contents, in varints and bytes:
//
//	bool, number    the number, or a float's bits
//	string          the length, the bytes
//	struct, array   the number of parts, the parts
//	pointer         0 for nil, or else 1 and the target
//	slice, map      0 for nil, or else 1, the length and the elements
//	interface       0 for nil, or else 1, the dynamic type and the value
//	time            seconds, nanoseconds, and the zone's kind, offset and name
//	marshaler       0 for the zero value, or else 1 and its msgpack as a string
//
// Every value takes at least one byte, so that the reader can check a length against the bytes that are left.

// A dynamic type is stored as one of these codes.
const (
	sliceType   = iota // The type of the elements follows.
	pointerType        // The type of the target follows.
	mapType            // The types of the keys and of the elements follow.
	listedType         // This code and those above it are indexes into kind.types.
)

// maxDepth stops the encoding of a value that contains itself before the stack overflows.
const maxDepth = 10_000

type encoder struct {
	kind     *kind
	maxBytes int64
	data     []byte
	depth    int
}

// value appends v, or says why a reader would not get the same back.
func (e *encoder) value(v reflect.Value) error {
	if e.depth == maxDepth {
		return errors.New("it contains itself, or is nested too deeply")
	}
	e.depth++
	err := e.contents(v)
	e.depth--
	if err == nil && int64(len(e.data)) > e.maxBytes {
		return ErrTooLarge
	}
	return err
}

func (e *encoder) contents(v reflect.Value) error {
	l := e.kind.layouts[v.Type()]
	switch {
	case l.isTime:
		return e.time(v.Convert(reflect.TypeFor[time.Time]()).Interface().(time.Time))
	case l.marshals, isNilable(v.Kind()):
		e.bool(!v.IsZero())
		if v.IsZero() {
			return nil
		}
		if l.marshals {
			return e.marshaler(v)
		}
		return e.referent(v)
	case v.Kind() == reflect.String:
		e.text(v.String())
	case v.Kind() == reflect.Bool:
		e.bool(v.Bool())
	case v.CanInt():
		e.int(v.Int())
	case v.CanUint():
		e.uint(v.Uint())
	case v.CanFloat():
		e.uint(math.Float64bits(v.Float()))
	case v.Kind() == reflect.Array:
		return e.elements(v)
	case v.Kind() == reflect.Struct:
		return e.fields(v, l)
	default:
		return fmt.Errorf("a %s cannot be stored", v.Type())
	}
	return nil
}

func isNilable(k reflect.Kind) bool {
	switch k {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan:
		return true
	}
	return false
}

// referent appends what v refers to. It is not nil.
func (e *encoder) referent(v reflect.Value) error {
	switch v.Kind() {
	case reflect.Pointer:
		return e.value(v.Elem())
	case reflect.Slice:
		return e.elements(v)
	case reflect.Map:
		return e.entries(v)
	case reflect.Interface:
		if err := e.dynamicType(v.Elem().Type()); err != nil {
			return err
		}
		return e.value(v.Elem())
	}
	return fmt.Errorf("a %s cannot be stored", v.Type())
}

func (e *encoder) elements(v reflect.Value) error {
	e.uint(uint64(v.Len()))
	if isBytes(v.Type()) {
		e.data = append(e.data, v.Bytes()...)
		return nil
	}
	for i := range v.Len() {
		if err := e.value(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()
}

func (e *encoder) entries(v reflect.Value) error {
	e.uint(uint64(v.Len()))
	for key, element := range v.Seq2() {
		start := len(e.data)
		if err := e.value(key); err != nil {
			return err
		}
		// A key that holds a pointer, for example, could not be looked up in the copy.
		if key.Kind() != reflect.String {
			copied := reflect.New(key.Type()).Elem()
			if decode(e.data[start:], e.kind, copied) != nil || !copied.Equal(key) {
				return fmt.Errorf("a key of a %s would not equal its copy", v.Type())
			}
		}
		if err := e.value(element); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) fields(v reflect.Value, l layout) error {
	for _, i := range l.omitted {
		if !v.Field(i).IsZero() {
			return fmt.Errorf("the field %s of %s is set, but is unexported or excluded", v.Type().Field(i).Name, v.Type())
		}
	}
	e.uint(uint64(len(l.stored)))
	for _, i := range l.stored {
		if err := e.value(v.Field(i)); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) dynamicType(t reflect.Type) error {
	if i := slices.Index(e.kind.types, t); i >= 0 {
		e.uint(listedType + uint64(i))
		return nil
	}
	if t.Name() == "" {
		switch t.Kind() {
		case reflect.Slice:
			e.uint(sliceType)
			return e.dynamicType(t.Elem())
		case reflect.Pointer:
			e.uint(pointerType)
			return e.dynamicType(t.Elem())
		case reflect.Map:
			e.uint(mapType)
			return errors.Join(e.dynamicType(t.Key()), e.dynamicType(t.Elem()))
		}
	}
	return fmt.Errorf("an interface holds a %s, which a reader could not make", t)
}

func (e *encoder) time(t time.Time) error {
	zone, err := timezone.Of(t)
	e.int(t.Unix())
	e.int(int64(t.Nanosecond()))
	e.int(int64(zone.Kind))
	e.int(zone.Offset)
	e.text(zone.Name)
	return err
}

// marshaler lets v encode itself. Nothing says that its methods keep everything, so it tries them.
func (e *encoder) marshaler(v reflect.Value) error {
	original := reflect.New(v.Type())
	original.Elem().Set(v)
	data, err := msgpack.Marshal(original.Interface())
	if err != nil {
		return err
	}
	e.text(string(data))
	copied := reflect.New(v.Type()).Interface()
	if err := msgpack.Unmarshal(data, copied); err != nil {
		return err
	}
	if !reflect.DeepEqual(copied, original.Interface()) {
		return fmt.Errorf("a %s differs after it is marshaled and unmarshaled", v.Type())
	}
	return nil
}

func (e *encoder) int(n int64)   { e.data = binary.AppendVarint(e.data, n) }
func (e *encoder) uint(n uint64) { e.data = binary.AppendUvarint(e.data, n) }

func (e *encoder) bool(b bool) {
	if b {
		e.uint(1)
	} else {
		e.uint(0)
	}
}

func (e *encoder) text(s string) {
	e.uint(uint64(len(s)))
	e.data = append(e.data, s...)
}
