package invalidate

import "encoding/binary"

// A writeID names a write among those of all processes.
type writeID struct{ process, serial uint64 }

// A record opens or closes one write. Applying it twice is harmless. A close repeats the write's tags, so it
// does its work even if the open was lost.
type record struct {
	id   writeID
	open bool
	// standing marks an open that is meant to last, so that readers need not wait to learn more.
	standing bool
	// outside marks a change that did not come through the driver.
	outside bool
	extent  Extent
	tags    []Tag

	// The log sets the position and the time. A renewed open keeps its first position.
	position uint64
	at       logTime
}

// On the wire a record is: version, open flag, id, extent, further flags, tags. The first four are the same in
// every version, and the script reads them.
const (
	recordVersion = 1
	recordHeader  = 20
)

func (r *record) encode() []byte {
	b := make([]byte, 0, recordHeader+8*len(r.tags))
	b = append(b, recordVersion, flag(r.open))
	b = binary.BigEndian.AppendUint64(b, r.id.process)
	b = binary.BigEndian.AppendUint64(b, r.id.serial)
	b = append(b, byte(r.extent), flag(r.standing)|flag(r.outside)<<1)
	for _, tag := range r.tags {
		b = binary.BigEndian.AppendUint64(b, uint64(tag))
	}
	return b
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// decodeRecord needs at least a whole header. The tags of another release may mean something else, so a record
// that is not exactly of this version is taken to change everything.
func decodeRecord(b []byte) record {
	r := record{
		open:   b[1] != 0,
		id:     writeID{binary.BigEndian.Uint64(b[2:]), binary.BigEndian.Uint64(b[10:])},
		extent: Extent(b[18]),
	}
	flags, body := b[19], b[recordHeader:]
	if b[0] != recordVersion || r.extent > Schema || flags > 3 || len(body)%8 != 0 {
		r.extent = Schema
		return r
	}
	r.standing, r.outside = flags&1 != 0, flags&2 != 0
	r.tags = make([]Tag, len(body)/8)
	for i := range r.tags {
		r.tags[i] = Tag(binary.BigEndian.Uint64(body[8*i:]))
	}
	return r
}
