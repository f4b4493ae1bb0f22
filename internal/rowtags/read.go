package rowtags

import (
	"database/sql/driver"
	"slices"
	"sync"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// maxBulkColumns and maxScanColumns bound the columns that a source depends on one by one. Every tag is
	// paid for when an entry is checked, and updates without a key are rare.
	maxBulkColumns = 4
	maxScanColumns = 32
	// reserve is the room that keys and values leave for a source's other tags.
	reserve = 2 * maxScanColumns
)

// Read gives the parts of tables that one query depends on. It is safe for concurrent use.
type Read struct {
	st     *sqltext.Statement
	tables []Table

	// The text is parsed when a result is first stored, which many never are.
	once  sync.Once
	shape *shape
}

// NewRead takes a query and all the relations that it reads, one entry for each way in which it names them.
func NewRead(st *sqltext.Statement, tables []Table) *Read { return &Read{st: st, tables: tables} }

// Widest returns the number of tags that Append adds at its widest.
func (r *Read) Widest() int {
	return len(r.appendWide(make([]invalidate.Tag, 0, 8), nil))
}

// Append appends the parts that a complete result depends on, besides the tables' own tags. It keeps the
// length within invalidate.MaxTags if there is room for Widest.
func (r *Read) Append(dst []invalidate.Tag, args []driver.NamedValue, result *codec.Result) []invalidate.Tag {
	r.once.Do(func() { r.shape = parseShape(r.st, r.tables) })
	start := len(dst)
	if sh := r.shape; sh != nil && positional(args, sh.placeholders) {
		run := reading{shape: sh, args: args, tags: r.appendWide(dst, sh.sources)}
		if sh.describes(result) {
			run.result, run.rows = result, len(result.Cells)/len(result.Columns)
		}
		for _, s := range sh.sources {
			if s.table != nil {
				run.source(s)
			}
		}
		if dst = compact(run.tags, start); len(dst) <= invalidate.MaxTags {
			return dst
		}
	}
	return r.appendWide(dst[:start], nil)
}

// appendWide appends the tag of any change for each table that no source accounts for. A partition needs none,
// as every write to it carries its own tag.
func (r *Read) appendWide(dst []invalidate.Tag, sources []*source) []invalidate.Tag {
	for i, t := range r.tables {
		narrow := slices.ContainsFunc(sources, func(s *source) bool { return s.from == i && s.table != nil })
		if !narrow && t.Relation.Kind == catalog.Table && len(t.Relation.Parents) == 0 {
			dst = append(dst, partChanged.of(t.Tag))
		}
	}
	return dst
}

// reading gathers the tags of one result.
type reading struct {
	*shape
	args []driver.NamedValue
	// result is nil unless its rows are as the shape describes them.
	result *codec.Result
	rows   int
	tags   []invalidate.Tag
	// anchored is set once every row of the first outer source that could be returned is known to have been.
	anchored bool
}

func (r *reading) add(tag invalidate.Tag) { r.tags = append(r.tags, tag) }

func (r *reading) room() int { return invalidate.MaxTags - reserve - len(r.tags) }

func (r *reading) source(s *source) {
	if r.byKey(s) || r.byResult(s) {
		r.columns(s, partBulk, maxBulkColumns)
		return
	}
	r.columns(s, partColumn, maxScanColumns)
	r.add(s.part(partWent))
	if r.byPin(s) < 0 {
		r.add(s.part(partCame))
	}
}

// columns depends on a part of each column that the query names, or on that of any column.
func (r *reading) columns(s *source, p part, limit int) {
	start := len(r.tags)
	for column := 0; column < len(s.uses) && len(r.tags)-start <= limit; column++ {
		// A write that changes a key carries the table's own tag.
		if s.uses[column] != 0 && !s.inKey(column) {
			r.add(s.columnPart(p, column))
		}
	}
	if s.whole != 0 || len(r.tags)-start > limit {
		r.tags = append(r.tags[:start], s.part(p))
	}
}

// byKey depends on the keys that the query asks for, if it does.
func (r *reading) byKey(s *source) bool {
	start := len(r.tags)
	r.tags = s.appendPinnedKeys(r.tags, r.args, r.room())
	asked := len(r.tags) - start
	if asked > 0 && !r.foundAll(s, asked) {
		r.add(s.part(partKey))
	}
	return asked > 0
}

// foundAll reports whether the result has a row for each of some values, when each matches at most one row of s.
func (r *reading) foundAll(s *source, asked int) bool {
	if r.result == nil || !slices.Contains(r.outer, s) {
		return false
	}
	if s == r.outer[0] && r.chain {
		r.anchored = r.rows == asked
		return r.anchored
	}
	return asked == 1 && r.rows > 0
}

// byResult depends on the rows returned and on the ways for others to join them, if the result shows their keys.
func (r *reading) byResult(s *source) bool {
	if r.result == nil || s.cells == nil {
		return false
	}
	// The rows of a follower are picked by those of the sources before it, all of which are in the result.
	follower := s != r.outer[0] && (r.decorated || r.anchored)
	closed := follower || r.foundUnique(s)
	// Otherwise the loss of a row that was not returned could matter.
	if !closed && (s.optional || !r.fromStart()) {
		return false
	}
	start := len(r.tags)
	unmatched, ok := r.returned(s)
	if !ok || unmatched && (!follower || !s.optional) {
		r.tags = r.tags[:start]
		return false
	}
	if !closed || unmatched {
		r.entering(s)
	}
	return true
}

func (r *reading) fromStart() bool {
	return r.offset == nil || r.offset.value(r.args, catalog.Integer) == datum{kind: integer}
}

// foundUnique reports whether a unique column rules out every row but those returned.
func (r *reading) foundUnique(s *source) bool {
	var buffer [4]datum
	for i := range s.pins {
		p := &s.pins[i]
		var values []datum
		switch column := &s.Columns[p.column]; {
		case !column.Unique:
		case column.Type == catalog.Text:
			// A string is compared under the collation of the column, as the index compares.
			if values = s.given(buffer[:], p, r.args); slices.ContainsFunc(values, func(d datum) bool { return !d.plain() }) {
				values = nil
			}
		default:
			values = s.pinned(buffer[:], p, r.args)
		}
		if len(values) > 0 && r.foundAll(s, len(values)) {
			return true
		}
	}
	return false
}

// returned depends on the keys in the result, and reports whether any is NULL.
func (r *reading) returned(s *source) (unmatched, ok bool) {
	if r.rows > r.room() {
		return false, false
	}
	base := s.part(partKey)
rows:
	for row := range slices.Chunk(r.result.Cells, len(r.result.Columns)) {
		tag := base
		for i, at := range s.cells {
			if row[at] == nil {
				unmatched = true
				continue rows
			}
			value, certain := s.canonical(s.Key[i], cell(row[at]))
			if !certain {
				return false, false
			}
			tag = value.under(tag)
		}
		r.add(tag)
	}
	return unmatched, true
}

// entering depends on the writes that can bring another row into the result.
func (r *reading) entering(s *source) {
	pinned, p := r.byPin(s), partFiltered
	if pinned < 0 {
		r.add(s.part(partCame))
		p = partColumn
	}
	for column := range s.uses {
		if s.use(column)&selecting != 0 && column != pinned && !s.inKey(column) {
			r.add(s.columnPart(p, column))
		}
	}
}

// byPin depends on the rows that take the values of one pin, and returns its column, or -1.
func (r *reading) byPin(s *source) int {
	start := len(r.tags)
	for i := range s.pins {
		p := &s.pins[i]
		if !s.valued(p.column) {
			continue
		}
		if r.tags = s.appendPinnedValues(r.tags, p, r.args, r.room()); len(r.tags) > start {
			r.add(s.columnPart(partValue, p.column))
			return p.column
		}
	}
	return -1
}
