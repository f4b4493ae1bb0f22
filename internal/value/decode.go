package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/timezone"
)

var errMalformed = errors.New("the value is malformed")

// decode is the reverse of encoder.value. It fills v, which is zero and settable, and leaves no reference to data.
func decode(data []byte, kind *kind, v reflect.Value) error {
	d := decoder{kind: kind, data: data}
	d.value(v)
	if len(d.data) > 0 {
		d.fail(errMalformed)
	}
	return d.err
}

// A decoder keeps its first error, and reads only zeros after it.
type decoder struct {
	kind *kind
	data []byte
	err  error
}

func (d *decoder) fail(err error) {
	d.err = cmp.Or(d.err, err)
	d.data = nil
}

func (d *decoder) value(v reflect.Value) {
	l := d.kind.layouts[v.Type()]
	switch {
	case l.isTime:
		v.Set(reflect.ValueOf(d.time()).Convert(v.Type()))
	case l.marshals:
		if d.bool() {
			d.marshaler(v)
		}
	case isNilable(v.Kind()):
		if d.bool() {
			d.referent(v)
		}
	case v.Kind() == reflect.String:
		v.SetString(string(d.bytes()))
	case v.Kind() == reflect.Bool:
		v.SetBool(d.bool())
	case v.CanInt():
		v.SetInt(d.int())
	case v.CanUint():
		v.SetUint(d.uint())
	case v.CanFloat():
		v.SetFloat(math.Float64frombits(d.uint()))
	case v.Kind() == reflect.Array && d.length() == v.Len():
		d.elements(v)
	case v.Kind() == reflect.Struct && d.length() == len(l.stored):
		for _, i := range l.stored {
			d.value(v.Field(i))
		}
	default:
		d.fail(errMalformed)
	}
}

// referent makes what v is to refer to.
func (d *decoder) referent(v reflect.Value) {
	t := v.Type()
	switch {
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.value(v.Elem())
	case isBytes(t):
		v.SetBytes(bytes.Clone(d.bytes()))
	case t.Kind() == reflect.Slice:
		n := d.length()
		v.Set(reflect.MakeSlice(t, n, n))
		d.elements(v)
	case t.Kind() == reflect.Map:
		n := d.length()
		v.Set(reflect.MakeMapWithSize(t, n))
		for range n {
			key := d.newValue(t.Key())
			if !key.Comparable() {
				d.fail(errMalformed)
				return
			}
			v.SetMapIndex(key, d.newValue(t.Elem()))
		}
	case t.Kind() == reflect.Interface:
		dynamic := d.dynamicType()
		if !dynamic.Implements(t) {
			d.fail(errMalformed)
			return
		}
		v.Set(d.newValue(dynamic))
	default:
		d.fail(errMalformed)
	}
}

func (d *decoder) newValue(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	d.value(v)
	return v
}

func (d *decoder) elements(v reflect.Value) {
	for i := range v.Len() {
		d.value(v.Index(i))
	}
}

func (d *decoder) dynamicType() reflect.Type {
	code := d.uint()
	switch {
	case d.err != nil:
	case code == sliceType:
		return reflect.SliceOf(d.dynamicType())
	case code == pointerType:
		return reflect.PointerTo(d.dynamicType())
	case code == mapType:
		key := d.dynamicType()
		if key.Comparable() {
			return reflect.MapOf(key, d.dynamicType())
		}
	case code-listedType < uint64(len(d.kind.types)):
		return d.kind.types[code-listedType]
	}
	d.fail(errMalformed)
	return reflect.TypeFor[bool]() // Any type will do, since the value is thrown away.
}

func (d *decoder) time() time.Time {
	instant := time.Unix(d.int(), d.int())
	zone := timezone.Zone{Kind: timezone.Kind(d.int()), Offset: d.int(), Name: string(d.bytes())}
	t, err := zone.In(instant)
	if err != nil {
		d.fail(err)
	}
	return t
}

func (d *decoder) marshaler(v reflect.Value) {
	if err := msgpack.Unmarshal(d.bytes(), v.Addr().Interface()); err != nil {
		d.fail(err)
	}
}

func (d *decoder) uint() uint64 {
	n, size := binary.Uvarint(d.data)
	d.advance(size)
	return n
}

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.data)
	d.advance(size)
	return n
}

// advance moves past a varint, whose size is not positive if it could not be read.
func (d *decoder) advance(size int) {
	if size <= 0 {
		d.fail(errMalformed)
		return
	}
	d.data = d.data[size:]
}

func (d *decoder) bool() bool { return d.uint() != 0 }

// length reads a count of things that take at least one byte each.
func (d *decoder) length() int {
	n := d.uint()
	if n > uint64(len(d.data)) {
		d.fail(errMalformed)
		return 0
	}
	return int(n)
}

// bytes returns a part of the decoder's data, for the caller to copy.
func (d *decoder) bytes() []byte {
	n := d.length()
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}
