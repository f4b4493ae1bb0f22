package codec

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errChecksum = errors.New("codec: the value is damaged or was stored under another key")

// Decode is the reverse of Encode. A value that is damaged, cut short, of another format version or made for
// another key is an error. The entry's strings and byte slices share one private copy of data.
func Decode(key string, data []byte) (*Entry, error) {
	end := len(data) - checksumSize
	if end < 1 || data[end] != msgpcode.Uint64 || binary.BigEndian.Uint64(data[end+1:]) != checksum(key, data[:end]) {
		return nil, errChecksum
	}
	d := decoder{reader: reader{data: bytes.Clone(data[:end])}}
	if v := d.uint(); v != version {
		return nil, fmt.Errorf("codec: format version %d is not supported", v)
	}
	e := &Entry{Epoch: d.uint(), Position: d.uint()}
	if n := d.array(1); n > 0 {
		e.Tags = make([]uint64, n)
		for i := range e.Tags {
			e.Tags[i] = d.uint()
		}
	}
	if created := d.instant(); !created.IsZero() {
		e.Created = created
	}
	e.TTL, e.Cost = time.Duration(d.int()), time.Duration(d.int())
	e.Result.Columns = make([]Column, d.array(1+columnFields))
	for i := range e.Result.Columns {
		d.column(&e.Result.Columns[i])
	}
	e.Result.Cells = d.cells(len(e.Result.Columns))
	if d.left() > 0 {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return nil, d.err
	}
	return e, nil
}

type decoder struct {
	reader
	zones zoneFinder

	ints    slab[int64]
	floats  slab[float64]
	strings slab[string]
	blobs   slab[[]byte]
	times   slab[time.Time]
}

func (d *decoder) column(c *Column) {
	fields := d.array(1)
	c.Name, c.DatabaseType = d.text(), d.text()
	scanType := d.uint()
	if fields != columnFields || scanType >= uint64(len(scanTypes)) {
		d.fail(errMalformed)
		return
	}
	c.ScanType = scanTypes[scanType]
	c.Length, c.Precision, c.Scale = d.int(), d.int(), d.int()
	flags := d.uint()
	c.Nullable, c.HasNullable = flags&flagNullable != 0, flags&flagHasNullable != 0
	c.HasLength, c.HasPrecision = flags&flagHasLength != 0, flags&flagHasPrecision != 0
}

func (d *decoder) cells(width int) []driver.Value {
	n := d.array(1)
	if width == 0 || n%width != 0 {
		d.fail(errShape)
		return nil
	}
	if n == 0 {
		return nil
	}
	// A slab grows by one column's worth, which leaves no room unused where columns keep to one type.
	rows := n / width
	cells := make([]driver.Value, n)
	for i := 0; i < n && d.err == nil; i++ {
		cell := &cells[i]
		switch code := d.code(); {
		case msgpcode.IsFixedNum(code):
			d.ints.put(cell, int64(int8(code)), rows)
		case msgpcode.IsString(code):
			d.strings.put(cell, d.textAfter(code), rows)
		case code >= msgpcode.Uint8 && code <= msgpcode.Int64:
			d.ints.put(cell, d.intAfter(code), rows)
		case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
			d.blobs.put(cell, d.take(d.number(code-msgpcode.Bin8)), rows)
		case code == msgpcode.FixedArrayLow|timeFields:
			d.times.put(cell, d.time(), rows)
		case code == msgpcode.Double:
			d.floats.put(cell, math.Float64frombits(d.number(3)), rows)
		case code == msgpcode.Nil:
		case code == msgpcode.False || code == msgpcode.True:
			*cell = code == msgpcode.True
		case code == msgpcode.FixedArrayLow|zonedFields:
			d.times.put(cell, d.zonedTime(), rows)
		case code == msgpcode.Float:
			*cell = math.Float32frombits(uint32(d.number(2)))
		case code == msgpcode.FixedArrayLow|uint64Fields:
			*cell = d.uint()
		case code == msgpcode.FixedArrayLow|nilBytesFields:
			*cell = []byte(nil)
		default:
			d.fail(errMalformed)
		}
	}
	return cells
}

// instant reads a time in time.Local.
func (d *decoder) instant() time.Time {
	seconds, nanoseconds := d.int(), d.uint()
	if nanoseconds >= uint64(time.Second) {
		d.fail(errMalformed)
	}
	return time.Unix(seconds, int64(nanoseconds))
}

func (d *decoder) time() time.Time {
	t := d.instant()
	switch d.int() {
	case zoneUTC:
		return t.UTC()
	case zoneLocal:
		return t.Local()
	}
	d.fail(errMalformed)
	return t
}

func (d *decoder) zonedTime() time.Time {
	t, err := d.zones.in(d.instant(), zone{kind: d.int(), name: d.text(), offset: d.int()})
	if err != nil {
		d.fail(err)
	}
	return t
}
