package codec

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"reflect"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// An encoded entry is this sequence of msgpack values:
//
//	version, epoch, position, [tag...], created seconds, created nanoseconds, ttl, cost,
//	[[name, database type, scan type, length, precision, scale, flags]...],
//	[cell...],
//	checksum of the key and of all the bytes before, always as a uint 64
//
// A cell is nil, a bool, an integer (int64), a float 32 or 64, a str or a bin. The types that msgpack would
// lose are arrays, which are told apart by their length.
const (
	version      = 1
	columnFields = 7
	checksumSize = 9

	nilBytesFields = 0 // []
	uint64Fields   = 1 // [value]
	timeFields     = 3 // [seconds, nanoseconds, zone kind]
	zonedFields    = 5 // [seconds, nanoseconds, zone kind, zone name, offset]
)

// flags lists a column's booleans in the order of their bits, from the lowest.
func (c *Column) flags() [4]*bool {
	return [...]*bool{&c.Nullable, &c.HasLength, &c.HasPrecision, &c.HasNullable}
}

// scanTypes has every scan type that the supported drivers report. A type is stored as its index, so the list
// may only grow at its end.
var scanTypes = []reflect.Type{
	nil,
	reflect.TypeFor[any](),
	reflect.TypeFor[*any](),
	reflect.TypeFor[bool](),
	reflect.TypeFor[int8](),
	reflect.TypeFor[int16](),
	reflect.TypeFor[int32](),
	reflect.TypeFor[int64](),
	reflect.TypeFor[uint8](),
	reflect.TypeFor[uint16](),
	reflect.TypeFor[uint32](),
	reflect.TypeFor[uint64](),
	reflect.TypeFor[float32](),
	reflect.TypeFor[float64](),
	reflect.TypeFor[string](),
	reflect.TypeFor[[]byte](),
	reflect.TypeFor[time.Time](),
	reflect.TypeFor[sql.RawBytes](),
	reflect.TypeFor[sql.NullBool](),
	reflect.TypeFor[sql.NullInt64](),
	reflect.TypeFor[sql.Null[uint64]](),
	reflect.TypeFor[sql.NullFloat64](),
	reflect.TypeFor[sql.NullString](),
	reflect.TypeFor[sql.NullTime](),
}

var errShape = errors.New("the cells do not make whole rows of at least one column")

func (r *Result) hasWholeRows() bool { return len(r.Columns) > 0 && len(r.Cells)%len(r.Columns) == 0 }

// checksum returns the bytes that follow body in an entry that is stored under key.
func checksum(key string, body []byte) []byte {
	digest := xxhash.NewWithSeed(xxhash.Sum64String(key))
	_, _ = digest.Write(body) // Writing to a hash never fails.
	return binary.BigEndian.AppendUint64([]byte{msgpcode.Uint64}, digest.Sum64())
}
