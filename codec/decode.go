package codec

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/cachedsql/cachedsql/internal/timezone"
)

var (
	errChecksum  = errors.New("codec: the value is damaged or was stored under another key")
	errMalformed = errors.New("malformed entry")
)

// Decode is the reverse of Encode. A value that is damaged, cut short, of another format version or made for
// another key is an error. The entry does not refer to data.
func Decode(key string, data []byte) (*Entry, error) {
	end := len(data) - checksumSize
	if end < 0 || !bytes.Equal(data[end:], checksum(key, data[:end])) {
		return nil, errChecksum
	}
	body := bytes.NewReader(data[:end])
	r := reader{body: body, decoder: msgpack.NewDecoder(body)}
	e := r.entry()
	if r.err != nil {
		return nil, fmt.Errorf("codec: %w", r.err)
	}
	return e, nil
}

// A reader keeps its first error, so that its caller need check only once. After an error it reads only zeros.
type reader struct {
	body    *bytes.Reader
	decoder *msgpack.Decoder
	err     error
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
	r.require(r.body.Len() == 0)
	return e
}

// readList reads an array whose elements take at least minSize bytes each. It returns nil for an empty one.
func readList[T any](r *reader, minSize int, readElement func() T) []T {
	n := r.length(r.decoder.DecodeArrayLen, minSize)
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
	r.require(read(r, r.decoder.DecodeArrayLen) == columnFields)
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
	code := read(r, r.decoder.PeekCode)
	switch {
	case msgpcode.IsString(code):
		return r.text()
	case msgpcode.IsBin(code):
		b := make([]byte, r.length(r.decoder.DecodeBytesLen, 1))
		r.check(r.decoder.ReadFull(b))
		return b
	case msgpcode.IsFixedArray(code):
		return r.arrayCell()
	}
	switch code {
	case msgpcode.Nil, msgpcode.False, msgpcode.True, msgpcode.Float, msgpcode.Double:
		return read(r, r.decoder.DecodeInterface)
	}
	return r.int()
}

func (r *reader) arrayCell() driver.Value {
	switch read(r, r.decoder.DecodeArrayLen) {
	case nilBytesFields:
		return []byte(nil)
	case uint64Fields:
		return r.uint()
	case timeFields:
		return r.inZone(r.instant(), timezone.Zone{Kind: timezone.Kind(r.int())})
	case zonedFields:
		return r.inZone(r.instant(), timezone.Zone{Kind: timezone.Kind(r.int()), Name: r.text(), Offset: r.int()})
	}
	r.check(errMalformed)
	return nil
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

// length reads a count of things that take at least minSize bytes each. It checks the count against the bytes that
// are left, because package msgpack would allocate whatever a damaged entry asks for.
func (r *reader) length(decode func() (int, error), minSize int) int {
	n := read(r, decode)
	if !r.require(n >= 0 && n <= r.body.Len()/minSize) {
		return 0
	}
	return n
}

func (r *reader) int() int64   { return read(r, r.decoder.DecodeInt64) }
func (r *reader) uint() uint64 { return read(r, r.decoder.DecodeUint64) }
func (r *reader) text() string { return read(r, r.decoder.DecodeString) }

func read[T any](r *reader, decode func() (T, error)) T {
	v, err := decode()
	r.check(err)
	return v
}

// require records an error unless the condition holds, and returns the condition.
func (r *reader) require(wellFormed bool) bool {
	if !wellFormed {
		r.check(errMalformed)
	}
	return wellFormed
}

func (r *reader) check(err error) {
	if err != nil && r.err == nil {
		r.err = err
		r.body.Reset(nil)
	}
}
