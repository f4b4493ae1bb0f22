package codec

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5"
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
// lose are arrays, told apart by their length.
const (
	version      = 1
	columnFields = 7
	checksumSize = 9

	nilBytesFields = 0 // []
	uint64Fields   = 1 // [value]
	timeFields     = 3 // [seconds, nanoseconds, zone kind]
	zonedFields    = 5 // [seconds, nanoseconds, zone kind, zone name, offset]
)

// The bits of a column's flags.
const (
	flagNullable = 1 << iota
	flagHasLength
	flagHasPrecision
	flagHasNullable
)

var errShape = errors.New("codec: the cells do not make whole rows of at least one column")

// Encode returns e as msgpack that only Decode with the same key accepts. It fails if Decode would not give
// the same Result back. Of Created, only the instant is kept.
func Encode(key string, e *Entry) ([]byte, error) {
	columns, cells := e.Result.Columns, e.Result.Cells
	if len(columns) == 0 || len(cells)%len(columns) != 0 {
		return nil, errShape
	}
	var buf bytes.Buffer
	buf.Grow(64 + 9*len(e.Tags) + 32*len(columns) + 10*len(cells))
	w := writer{enc: msgpack.GetEncoder()}
	defer msgpack.PutEncoder(w.enc)
	w.enc.Reset(&buf)

	w.uints(version, e.Epoch, e.Position)
	w.array(len(e.Tags))
	w.uints(e.Tags...)
	w.ints(e.Created.Unix(), int64(e.Created.Nanosecond()), int64(e.TTL), int64(e.Cost))
	w.array(len(columns))
	for i := range columns {
		w.column(&columns[i])
	}
	w.array(len(cells))
	for _, v := range cells {
		w.cell(v)
	}
	if w.err != nil {
		return nil, w.err
	}
	if uint64(buf.Len()) > math.MaxUint32 {
		return nil, errors.New("codec: the result is larger than 4 GiB")
	}
	return seal(key, buf.Bytes()), nil
}

func seal(key string, body []byte) []byte {
	return binary.BigEndian.AppendUint64(append(body, msgpcode.Uint64), checksum(key, body))
}

func checksum(key string, body []byte) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(xxhash.Sum64String(key))
	_, _ = d.Write(body) // never fails
	return d.Sum64()
}

// writer keeps the first error, so that its callers need check only once.
type writer struct {
	enc   *msgpack.Encoder
	err   error
	zones zoneNamer
}

func (w *writer) check(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *writer) array(n int) { w.check(w.enc.EncodeArrayLen(n)) }

func (w *writer) text(s string) { w.check(w.enc.EncodeString(s)) }

func (w *writer) ints(values ...int64) {
	for _, v := range values {
		w.check(w.enc.EncodeInt(v))
	}
}

func (w *writer) uints(values ...uint64) {
	for _, v := range values {
		w.check(w.enc.EncodeUint(v))
	}
}

func (w *writer) column(c *Column) {
	scanType := slices.Index(scanTypes, c.ScanType)
	if scanType < 0 {
		w.check(fmt.Errorf("codec: cannot store the scan type %v", c.ScanType))
	}
	flags := bit(c.Nullable, flagNullable) | bit(c.HasLength, flagHasLength) |
		bit(c.HasPrecision, flagHasPrecision) | bit(c.HasNullable, flagHasNullable)
	w.array(columnFields)
	w.text(c.Name)
	w.text(c.DatabaseType)
	w.ints(int64(scanType), c.Length, c.Precision, c.Scale, flags)
}

func bit(set bool, flag int64) int64 {
	if set {
		return flag
	}
	return 0
}

func (w *writer) cell(v driver.Value) {
	switch v := v.(type) {
	case nil:
		w.check(w.enc.EncodeNil())
	case bool:
		w.check(w.enc.EncodeBool(v))
	case int64:
		w.ints(v)
	case uint64:
		w.array(uint64Fields)
		w.uints(v)
	case float32:
		w.check(w.enc.EncodeFloat32(v))
	case float64:
		w.check(w.enc.EncodeFloat64(v))
	case string:
		w.text(v)
	case []byte:
		if v == nil {
			w.array(nilBytesFields)
		} else {
			w.check(w.enc.EncodeBytes(v))
		}
	case time.Time:
		w.time(v)
	default:
		w.check(fmt.Errorf("codec: cannot store a value of type %T", v))
	}
}

func (w *writer) time(t time.Time) {
	z, err := w.zones.describe(t)
	w.check(err)
	if z.kind == zoneUTC || z.kind == zoneLocal {
		w.array(timeFields)
		w.ints(t.Unix(), int64(t.Nanosecond()), z.kind)
		return
	}
	w.array(zonedFields)
	w.ints(t.Unix(), int64(t.Nanosecond()), z.kind)
	w.text(z.name)
	w.ints(z.offset)
}
