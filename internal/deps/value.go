package deps

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// maxText bounds the strings that are tagged by value.
	maxText = 256
	// maxDigits bounds a number given as a string, which MySQL may compare as a float64.
	maxDigits = 15
	// uuidLength is that of a UUID with its hyphens.
	uuidLength = 36
)

type kind uint8

const (
	unknown kind = iota
	null
	integer
	text
	uuid
)

// datum is a literal, an argument or a cell of a result.
type datum struct {
	kind kind
	n    int64
	s    string
	id   [16]byte
}

// canonical returns the form that d shares with every canonical value that the column holds equal to it. It
// reports false unless the server is certain to store and to compare d without rounding, cutting or converting.
func (t *table) canonical(column int, d datum) (datum, bool) {
	switch c := &t.Columns[column]; c.Type {
	case catalog.Integer:
		if d.kind == text {
			d = decimal(d.s)
		}
		return d, d.kind == integer && c.Min <= d.n && d.n <= c.Max
	case catalog.UUID:
		if d.kind == text {
			d = parseUUID(d.s)
		}
		// MariaDB can store the nil UUID in place of one that it refuses.
		return d, d.kind == uuid && d.id != [16]byte{}
	case catalog.ExactText:
		return d, d.plain() && (c.Max == 0 || int64(len(d.s)) <= c.Max)
	case catalog.Text:
		// Two UUIDs in text that differ by more than letter case differ under every collation of MySQL,
		// where CHAR(36) is the usual type for them.
		if t.family == sql.MySQL && d.kind == text && len(d.s) == uuidLength {
			d = parseUUID(d.s)
			return d, d.kind == uuid
		}
	case catalog.Other:
	}
	return datum{}, false
}

// plain reports whether d is a short string of printable ASCII, which every client encoding leaves alone.
func (d datum) plain() bool {
	if d.kind != text || len(d.s) > maxText {
		return false
	}
	for i := range len(d.s) {
		if d.s[i] < ' ' || d.s[i] > '~' {
			return false
		}
	}
	return true
}

// under returns the part of base that a canonical value names.
func (d datum) under(base invalidate.Tag) invalidate.Tag {
	switch d.kind {
	case integer:
		var b [8]byte
		binary.BigEndian.PutUint64(b[:], uint64(d.n))
		return base.Part(b[:])
	case uuid:
		return base.Part(d.id[:])
	default:
		return base.Part([]byte(d.s))
	}
}

// decimal reads a string that every server takes for the same whole number.
func decimal(s string) datum {
	if len(s) > maxDigits || strings.HasPrefix(s, "+") {
		return datum{}
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return datum{}
	}
	return datum{kind: integer, n: n}
}

// parseUUID reads 32 hexadecimal digits, with all the usual hyphens or none.
func parseUUID(s string) datum {
	var digits [32]byte
	switch {
	case len(s) == len(digits):
		copy(digits[:], s)
	case len(s) == uuidLength && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-':
		n := 0
		for _, group := range [...]string{s[:8], s[9:13], s[14:18], s[19:23], s[24:]} {
			n += copy(digits[n:], group)
		}
	default:
		return datum{}
	}
	d := datum{kind: uuid}
	if _, err := hex.Decode(d.id[:], digits[:]); err != nil {
		return datum{}
	}
	return d
}
