package invalidate

import "github.com/cespare/xxhash/v2"

// A Tag names something that a result depends on and a write changes: a whole table or a part of one. Two
// things may share a tag, which only invalidates more. How tags are made is part of the log's format.
type Tag uint64

// A slot is a group of tables. Leases are granted by slot, and tags that are forgotten widen to their slot,
// so that state stays bounded however many tables and rows there are. A tag's top bits are its slot.
type slot uint16

const (
	slotBits   = 12
	tableSlots = 1 << slotBits
	// slotAll and slotSchema stand for the writes that may change every table, and for those that may change the schema.
	slotAll    slot = tableSlots
	slotSchema slot = tableSlots + 1
	slotCount       = tableSlots + 2
)

// MaxTags bounds the tags of one write or one entry. Past it, they widen to whole tables.
const MaxTags = 512

// Table returns the tag of a whole table. Every result that reads the table must depend on it.
func Table(database, schema, name string) Tag {
	return Tag(xxhash.Sum64String(database + "\x00" + schema + "\x00" + name))
}

// Part returns the tag of the part of t that the given bytes name. Parts have parts in turn.
func (t Tag) Part(name []byte) Tag {
	const odd, half = 0x9E3779B97F4A7C15, 32
	// The multiplication keeps a.Part(x).Part(y) apart from a.Part(y).Part(x).
	mixed := uint64(t)*odd ^ xxhash.Sum64(name)
	return t.TableID() | Tag(mixed^mixed>>half)&partMask
}

// partMask has the bits in which the parts of a table differ.
const partMask = 1<<40 - 1

// TableID is the same for a table and all its parts, and seldom for two tables.
func (t Tag) TableID() Tag { return t &^ partMask }

func (t Tag) slot() slot { return slot(t >> (64 - slotBits)) }
