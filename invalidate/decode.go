package invalidate

import (
	"encoding/binary"
	"errors"
	"math"
)

// errBadReply counts as the log being down. To guess at a reply instead could hide a lease or a record, and so let
// a stale result be served.
var errBadReply = errors.New("the reply from Redis is not in the form that cachedsql's script sends")

// ringSize is how many records the log keeps. The script has the same number.
const ringSize = 4096

// A decoder takes a script's reply apart strictly. Once anything has the wrong type, size or range, the decoder is
// bad for good, so callers need check only at the end, with finish.
type decoder struct {
	rest []any
	bad  bool
}

// require makes the decoder bad unless ok is true.
func (d *decoder) require(ok bool) { d.bad = d.bad || !ok }

// finish returns an error unless the whole reply has been read and understood.
func (d *decoder) finish() error {
	if d.bad || len(d.rest) > 0 {
		return errBadReply
	}
	return nil
}

// take returns the reply's next element, which must be a T.
func take[T int64 | string](d *decoder) (value T) {
	ok := false
	if len(d.rest) > 0 {
		value, ok = d.rest[0].(T)
		d.rest = d.rest[1:]
	}
	d.require(ok)
	return value
}

// integer returns the next element, which must be an integer that is not negative.
func (d *decoder) integer() uint64 {
	n := take[int64](d)
	d.require(n >= 0)
	return uint64(n)
}

// number reads a whole number that the script has packed as a double.
func (d *decoder) number(packed []byte) uint64 {
	const largestExact = 1 << 53
	n := math.Float64frombits(binary.BigEndian.Uint64(packed))
	d.require(n >= 0 && n <= largestExact && n == math.Trunc(n))
	return uint64(n)
}

// decodeReply reads what exchange.lua has answered to the request. The header and the request fix the length of
// every part, so an element that is missing or added cannot pass unnoticed.
func decodeReply(req *request, elements []any) (*reply, error) {
	const headerWords = 10
	d := &decoder{rest: elements}
	header := []byte(take[string](d))
	if len(header) != 8*headerWords {
		return nil, errBadReply
	}
	token := func(word int) uint64 { return binary.BigEndian.Uint64(header[8*word:]) }
	number := func(word int) uint64 { return d.number(header[8*word:]) }
	rep := &reply{
		head: Stamp{Epoch: token(0), Position: number(1)}, now: fromMicroseconds(number(2)), graceEnds: fromMicroseconds(number(3)),
		watch: watch{token(7), fromMicroseconds(number(8)), fromMicroseconds(number(9))}, lease: req.lease,
	}
	rep.leaseEnds = make(map[slot]logTime, len(req.querySlots))
	for _, s := range req.querySlots {
		rep.leaseEnds[s] = fromMicroseconds(d.integer())
	}
	if hasSnapshot := number(4) != 0; hasSnapshot {
		rep.snapshot = &snapshot{floors: d.floors(number(5)), opens: d.records(number(6))}
		rep.records = d.records(min(rep.head.Position, ringSize))
	} else {
		d.require(rep.head.Epoch == req.cursor.Epoch)
		rep.records = d.records(rep.head.Position - req.cursor.Position)
	}
	return rep, d.finish()
}

// floors reads count pairs of a slot and a position.
func (d *decoder) floors(count uint64) map[slot]uint64 {
	floors := map[slot]uint64{}
	for ; count > 0 && !d.bad; count-- {
		s := d.integer()
		d.require(s < slotCount)
		floors[slot(s)] = d.integer()
	}
	return floors
}

// records reads count records. The log stores each one after its position and its time.
func (d *decoder) records(count uint64) []record {
	const prefix = 16
	records := make([]record, 0, min(count, uint64(len(d.rest))))
	for range count {
		stored := []byte(take[string](d))
		d.require(len(stored) >= prefix+recordHeader && stored[prefix+1] <= 1)
		if d.bad {
			return nil
		}
		r := decodeRecord(stored[prefix:])
		r.position, r.at = d.number(stored), fromMicroseconds(d.number(stored[8:]))
		records = append(records, r)
	}
	return records
}
