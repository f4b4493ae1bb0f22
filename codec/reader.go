package codec

import (
	"errors"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errMalformed = errors.New("malformed entry")

// A reader takes msgpack values from a slice. Unlike a msgpack.Decoder, it checks each length against the bytes that
// are left before it allocates, and it is much quicker on large results. It keeps its first error, so that its
// caller need check only once, and reads only zeros after it.
//
// In msgpack, the codes for numbers or lengths of 1, 2, 4 and 8 bytes are consecutive, hence the shifts below.
type reader struct {
	data []byte
	err  error
}

func (r *reader) check(err error) {
	if err != nil && r.err == nil {
		r.err = err
		r.data = nil
	}
}

// require records an error unless the condition holds, and returns the condition.
func (r *reader) require(wellFormed bool) bool {
	if !wellFormed {
		r.check(errMalformed)
	}
	return wellFormed
}

// take returns the next n bytes, for the caller to copy.
func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.check(errMalformed)
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

// number reads a big-endian number of the given size in bytes.
func (r *reader) number(size uint64) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

// code reads the byte that starts a value.
func (r *reader) code() byte {
	if len(r.data) == 0 {
		r.check(errMalformed)
		return 0
	}
	code := r.data[0]
	r.data = r.data[1:]
	return code
}

func (r *reader) uint() uint64 { return r.uintAfter(r.code()) }
func (r *reader) int() int64   { return r.intAfter(r.code()) }
func (r *reader) text() string { return r.textAfter(r.code()) }

func (r *reader) uintAfter(code byte) uint64 {
	if code >= msgpcode.Uint8 && code <= msgpcode.Uint64 {
		return r.number(1 << (code - msgpcode.Uint8))
	}
	r.require(code <= msgpcode.PosFixedNumHigh)
	return uint64(code)
}

func (r *reader) intAfter(code byte) int64 {
	if msgpcode.IsFixedNum(code) {
		return int64(int8(code))
	}
	if code >= msgpcode.Int8 && code <= msgpcode.Int64 {
		size := uint64(1) << (code - msgpcode.Int8)
		// Shifting up and down again extends the sign.
		unusedBits := 64 - 8*size
		return int64(r.number(size)<<unusedBits) >> unusedBits
	}
	n := r.uintAfter(code)
	r.require(n <= math.MaxInt64)
	return int64(n)
}

func (r *reader) textAfter(code byte) string {
	if code >= msgpcode.Str8 && code <= msgpcode.Str32 {
		return string(r.take(r.number(1 << (code - msgpcode.Str8))))
	}
	r.require(msgpcode.IsFixedString(code))
	return string(r.take(uint64(code & msgpcode.FixedStrMask)))
}

// array reads the length of an array whose elements take at least minSize bytes each.
func (r *reader) array(minSize uint64) int {
	code := r.code()
	n := uint64(code & msgpcode.FixedArrayMask)
	if code == msgpcode.Array16 || code == msgpcode.Array32 {
		n = r.number(2 << (code - msgpcode.Array16))
	} else {
		r.require(msgpcode.IsFixedArray(code))
	}
	if !r.require(n*minSize <= uint64(len(r.data))) {
		return 0
	}
	return int(n)
}
