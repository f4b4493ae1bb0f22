package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errMalformed = errors.New("codec: malformed entry")

// reader takes msgpack values from a slice. Unlike msgpack.Decoder it copies nothing and checks each length
// against the bytes left. After an error it returns zeros.
type reader struct {
	data []byte
	pos  int
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = len(r.data)
}

func (r *reader) left() uint64 { return uint64(len(r.data) - r.pos) }

func (r *reader) code() byte {
	if r.pos >= len(r.data) {
		r.fail(errMalformed)
		return 0
	}
	r.pos++
	return r.data[r.pos-1]
}

// take returns the next n bytes, with no room to append over those that follow.
func (r *reader) take(n uint64) []byte {
	if n > r.left() {
		r.fail(errMalformed)
		return nil
	}
	start := r.pos
	r.pos += int(n)
	return r.data[start:r.pos:r.pos]
}

// number reads a big-endian number of 1<<order bytes.
func (r *reader) number(order byte) uint64 {
	switch b := r.take(1 << order); len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (r *reader) uint() uint64 { return r.uintAfter(r.code()) }

func (r *reader) uintAfter(code byte) uint64 {
	switch {
	case code <= msgpcode.PosFixedNumHigh:
		return uint64(code)
	case code >= msgpcode.Uint8 && code <= msgpcode.Uint64:
		return r.number(code - msgpcode.Uint8)
	}
	r.fail(errMalformed)
	return 0
}

func (r *reader) int() int64 { return r.intAfter(r.code()) }

func (r *reader) intAfter(code byte) int64 {
	switch {
	case code <= msgpcode.PosFixedNumHigh || code >= msgpcode.NegFixedNumLow:
		return int64(int8(code))
	case code >= msgpcode.Int8 && code <= msgpcode.Int64:
		order := code - msgpcode.Int8
		unused := 64 - 8<<order
		return int64(r.number(order)<<unused) >> unused
	}
	n := r.uintAfter(code)
	if n > math.MaxInt64 {
		r.fail(errMalformed)
		return 0
	}
	return int64(n)
}

func (r *reader) text() string { return r.textAfter(r.code()) }

func (r *reader) textAfter(code byte) string {
	var b []byte
	switch {
	case msgpcode.IsFixedString(code):
		b = r.take(uint64(code & msgpcode.FixedStrMask))
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		b = r.take(r.number(code - msgpcode.Str8))
	default:
		r.fail(errMalformed)
	}
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// array reads the length of an array whose elements take at least each bytes.
func (r *reader) array(each uint64) int {
	var n uint64
	switch code := r.code(); {
	case msgpcode.IsFixedArray(code):
		n = uint64(code & msgpcode.FixedArrayMask)
	case code == msgpcode.Array16 || code == msgpcode.Array32:
		n = r.number(1 + code - msgpcode.Array16)
	default:
		r.fail(errMalformed)
	}
	if n*each > r.left() {
		r.fail(errMalformed)
		return 0
	}
	return int(n)
}
