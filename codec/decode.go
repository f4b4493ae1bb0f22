package codec

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/cachedsql/cachedsql/internal/timezone"
)

var errChecksum = errors.New("codec: the value is damaged or was stored under another key")

// Decode is the reverse of Encode. A value that is damaged, cut short, of another format version or made for
// another key is an error. The entry does not refer to data.
func Decode(key string, data []byte) (*Entry, error) {
	end := len(data) - checksumSize
	if end < 0 || !bytes.Equal(data[end:], checksum(key, data[:end])) {
		return nil, errChecksum
	}
	r := reader{data: data[:end]}
	e := r.entry()
	if r.err != nil {
		return nil, fmt.Errorf("codec: %w", r.err)
	}
	return e, nil
}

func (r *reader) entry() *Entry {
	if v := r.uint(); v != version {
		r.check(fmt.Errorf("format version %d is not supported", v))
	}
	e := &Entry{Epoch: r.uint(), Position: r.uint(), Tags: readList(r, 1, r.uint)}
	if created := r.instant(); !created.IsZero() {
		e.Created = created
	}
	e.TTL = time.Duration(r.int())
	e.Cost = time.Duration(r.int())
	e.Result.Columns = readList(r, 1+columnFields, r.column)
	e.Result.Cells = readList(r, 1, r.cell)
	if !e.Result.hasWholeRows() {
		r.check(errShape)
	}
	r.require(len(r.data) == 0)
	return e
}

// readList reads an array whose elements take at least minSize bytes each. It returns nil for an empty one.
func readList[T any](r *reader, minSize uint64, readElement func() T) []T {
	n := r.array(minSize)
	if n == 0 {
		return nil
	}
	list := make([]T, n)
	for i := range list {
		list[i] = readElement()
	}
	return list
}

func (r *reader) column() Column {
	r.require(r.array(1) == columnFields)
	c := Column{Name: r.text(), DatabaseType: r.text()}
	scanType := r.uint()
	if r.require(scanType < uint64(len(scanTypes))) {
		c.ScanType = scanTypes[scanType]
	}
	c.Length = r.int()
	c.Precision = r.int()
	c.Scale = r.int()
	flags := r.uint()
	for bit, set := range c.flags() {
		*set = flags&(1<<bit) != 0
	}
	return c
}

func (r *reader) cell() driver.Value {
	code := r.code()
	switch code {
	case msgpcode.Nil:
		return nil
	case msgpcode.False, msgpcode.True:
		return code == msgpcode.True
	case msgpcode.Float:
		return math.Float32frombits(uint32(r.number(4)))
	case msgpcode.Double:
		return math.Float64frombits(r.number(8))
	case msgpcode.Bin8, msgpcode.Bin16, msgpcode.Bin32:
		return slices.Clip(bytes.Clone(r.take(r.number(1 << (code - msgpcode.Bin8)))))
	case msgpcode.FixedArrayLow | nilBytesFields:
		return []byte(nil)
	case msgpcode.FixedArrayLow | uint64Fields:
		return r.uint()
	case msgpcode.FixedArrayLow | timeFields:
		return r.inZone(r.instant(), timezone.Zone{Kind: timezone.Kind(r.int())})
	case msgpcode.FixedArrayLow | zonedFields:
		return r.inZone(r.instant(), timezone.Zone{Kind: timezone.Kind(r.int()), Name: r.text(), Offset: r.int()})
	}
	if msgpcode.IsString(code) {
		return r.textAfter(code)
	}
	return r.intAfter(code)
}

// instant reads a time without its zone.
func (r *reader) instant() time.Time {
	seconds := r.int()
	nanoseconds := r.uint()
	r.require(nanoseconds < uint64(time.Second))
	return time.Unix(seconds, int64(nanoseconds))
}

func (r *reader) inZone(t time.Time, zone timezone.Zone) time.Time {
	t, err := zone.In(t)
	r.check(err)
	return t
}
