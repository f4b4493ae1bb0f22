package codec

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/timezone"
)

// Encode returns e as msgpack that only Decode with the same key accepts. It fails if Decode would not give
// the same Result back. Of Created, only the instant is kept.
func Encode(key string, e *Entry) ([]byte, error) {
	var body bytes.Buffer
	w := writer{encoder: msgpack.NewEncoder(&body)}
	w.entry(e)
	if uint64(body.Len()) > math.MaxUint32 {
		w.check(errors.New("the result is larger than 4 GiB"))
	}
	if w.err != nil {
		return nil, fmt.Errorf("codec: %w", w.err)
	}
	return append(body.Bytes(), checksum(key, body.Bytes())...), nil
}

// A writer keeps its first error, so that its caller need check only once.
type writer struct {
	encoder *msgpack.Encoder
	err     error
}

func (w *writer) entry(e *Entry) {
	if !e.Result.hasWholeRows() {
		w.check(errShape)
	}
	w.uints(version, e.Epoch, e.Position)
	w.array(len(e.Tags))
	w.uints(e.Tags...)
	w.ints(e.Created.Unix(), int64(e.Created.Nanosecond()), int64(e.TTL), int64(e.Cost))
	w.array(len(e.Result.Columns))
	for _, column := range e.Result.Columns {
		w.column(column)
	}
	w.array(len(e.Result.Cells))
	for _, cell := range e.Result.Cells {
		w.cell(cell)
	}
}

func (w *writer) column(c Column) {
	scanType := slices.Index(scanTypes, c.ScanType)
	if scanType < 0 {
		w.check(fmt.Errorf("cannot store the scan type %v", c.ScanType))
	}
	var flags int64
	for bit, set := range c.flags() {
		if *set {
			flags |= 1 << bit
		}
	}
	w.array(columnFields)
	w.text(c.Name)
	w.text(c.DatabaseType)
	w.ints(int64(scanType), c.Length, c.Precision, c.Scale, flags)
}

func (w *writer) cell(cell driver.Value) {
	switch v := cell.(type) {
	case nil, bool, float32, float64, string:
		w.check(w.encoder.Encode(v))
	case int64:
		w.ints(v)
	case uint64:
		w.array(uint64Fields)
		w.uints(v)
	case []byte:
		if v == nil {
			w.array(nilBytesFields)
		} else {
			w.check(w.encoder.EncodeBytes(v))
		}
	case time.Time:
		w.time(v)
	default:
		w.check(fmt.Errorf("cannot store a value of type %T", v))
	}
}

func (w *writer) time(t time.Time) {
	// Round(0) strips a monotonic reading. Equal would not notice the difference.
	if t != t.Round(0) {
		w.check(errors.New("cannot store a monotonic clock reading"))
	}
	zone, err := timezone.Of(t)
	w.check(err)
	if zone.Kind == timezone.UTC || zone.Kind == timezone.Local {
		w.array(timeFields)
		w.ints(t.Unix(), int64(t.Nanosecond()), int64(zone.Kind))
		return
	}
	w.array(zonedFields)
	w.ints(t.Unix(), int64(t.Nanosecond()), int64(zone.Kind))
	w.text(zone.Name)
	w.ints(zone.Offset)
}

func (w *writer) check(err error) { w.err = cmp.Or(w.err, err) }
func (w *writer) array(n int)     { w.check(w.encoder.EncodeArrayLen(n)) }
func (w *writer) text(s string)   { w.check(w.encoder.EncodeString(s)) }

func (w *writer) ints(values ...int64) {
	for _, v := range values {
		w.check(w.encoder.EncodeInt(v))
	}
}

func (w *writer) uints(values ...uint64) {
	for _, v := range values {
		w.check(w.encoder.EncodeUint(v))
	}
}
