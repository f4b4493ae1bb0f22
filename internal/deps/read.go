package deps

import (
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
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

// ReadTags returns the tags that a complete result depends on: all of Reads, and parts of those tables. The
// caller owns them. There are at most invalidate.MaxTags.
func (p *Plan) ReadTags(args []driver.NamedValue, result *codec.Result) []invalidate.Tag {
	const usualParts = 7
	tags := append(make([]invalidate.Tag, 0, len(p.Reads)+usualParts), p.Reads...)
	if r, ok := p.newReadTagger(args, result); ok {
		r.tags = p.appendChanged(tags, r.sources)
		for _, s := range r.sources {
			r.source(s)
		}
		tags = compact(r.tags, len(p.Reads))
		if len(tags) <= invalidate.MaxTags {
			return tags
		}
	}
	return p.appendChanged(tags[:len(p.Reads)], nil)
}

// appendChanged appends the tag of any change for each table read that no source accounts for. A partition needs
// none, as every write to it carries its own tag.
func (p *Plan) appendChanged(dst []invalidate.Tag, sources []*source) []invalidate.Tag {
	for _, t := range p.read {
		narrowed := slices.ContainsFunc(sources, func(s *source) bool { return s.table == t })
		if !narrowed && t.Kind == catalog.Table && len(t.Parents) == 0 {
			dst = append(dst, t.part(partChanged))
		}
	}
	return dst
}

// SameKeys reports whether two results of a cacheable query are known to be made of the same rows of its tables.
func (p *Plan) SameKeys(args []driver.NamedValue, a, b *codec.Result) bool {
	r, ok := p.newReadTagger(args, a)
	if !ok || !r.allTagged || len(r.sources) == 0 {
		return false
	}
	for _, s := range r.sources {
		if !r.byKey(s) && !r.byResult(s) {
			return false
		}
	}
	return slices.Equal(p.ReadTags(args, a), p.ReadTags(args, b))
}

// A readTagger gathers the tags of one result.
type readTagger struct {
	tagger
	*boundQuery
	// result is nil unless its rows are as the boundQuery describes them.
	result *codec.Result
	rows   int
	// firstComplete is set once every row of the first outer source that could be returned is known to have been.
	firstComplete bool
}

// newReadTagger reports false if the query or its arguments allow nothing narrower than whole tables.
func (p *Plan) newReadTagger(args []driver.NamedValue, result *codec.Result) (r readTagger, ok bool) {
	if p.query == nil || p.query() == nil {
		return r, false
	}
	r.boundQuery = p.query()
	r.args, ok = r.params.bind(args)
	if r.describes(result) {
		r.result, r.rows = result, len(result.Cells)/len(result.Columns)
	}
	return r, ok
}

func (r *readTagger) room() int { return invalidate.MaxTags - reserve - len(r.tags) }

// source depends on one source by the narrowest rule that applies. A rule that reports false has added nothing.
func (r *readTagger) source(s *source) {
	if r.byKey(s) || r.byResult(s) {
		r.addColumns(s, partBulk, maxBulkColumns)
		return
	}
	r.byScan(s)
}

// byKey depends on the keys that the query asks for, if it does.
func (r *readTagger) byKey(s *source) bool {
	asked := r.addKeys(&s.rowSet, r.room())
	if asked > 0 && !r.foundAll(s, asked) {
		r.add(s.part(partKey))
	}
	return asked > 0
}

// byResult depends on the rows returned and on the ways for others to join them, if the result shows their keys.
func (r *readTagger) byResult(s *source) bool {
	if r.result == nil || s.keyCells == nil {
		return false
	}
	// The rows of a dependent source are picked by those of the sources before it, all of which are in the result.
	dependent := s != r.outer[0] && (r.firstDecides || r.firstComplete)
	complete := dependent || r.foundUnique(s)
	// Otherwise the loss of a row that was not returned could matter.
	if !complete && (s.Optional || !r.fromStart()) {
		return false
	}
	start := len(r.tags)
	unmatched, ok := r.addReturnedKeys(s)
	mayBeUnmatched := dependent && s.Optional
	if !ok || unmatched && !mayBeUnmatched {
		r.tags = r.tags[:start]
		return false
	}
	if !complete || unmatched {
		r.addEntering(s)
	}
	return true
}

// byScan depends on every row that the query may look at. It always applies.
func (r *readTagger) byScan(s *source) {
	r.addColumns(s, partColumn, maxScanColumns)
	r.add(s.part(partDeleted))
	if r.addMatch(s) < 0 {
		r.add(s.part(partInserted))
	}
}

// addColumns depends on a part of each column that the query names or, past the limit, on that of any column.
func (r *readTagger) addColumns(s *source, p part, limit int) {
	start := len(r.tags)
	for column, where := range s.mentioned {
		// A write that changes a key carries the table's own tag.
		if where != 0 && !s.inKey(column) && len(r.tags)-start <= limit {
			r.add(s.columnPart(p, column))
		}
	}
	if s.mentionedAll != 0 || len(r.tags)-start > limit {
		r.tags = append(r.tags[:start], s.part(p))
	}
}

// foundAll reports whether the result has a row for each of some values, when each matches at most one row of s.
func (r *readTagger) foundAll(s *source, asked int) bool {
	if r.result == nil || !slices.Contains(r.outer, s) {
		return false
	}
	if s == r.outer[0] && r.toOne {
		r.firstComplete = r.rows == asked
		return r.firstComplete
	}
	return asked == 1 && r.rows > 0
}

// fromStart reports whether the query skips no rows.
func (r *readTagger) fromStart() bool {
	return r.offset == nil || r.args.datum(*r.offset, catalog.Integer) == datum{kind: integer}
}

// foundUnique reports whether a unique column rules out every row but those returned.
func (r *readTagger) foundUnique(s *source) bool {
	var buffer [4]datum
	for _, m := range s.matches {
		var values []datum
		switch column := &s.Columns[m.column]; {
		case !column.Unique:
		case column.Type == catalog.Text:
			// A string is compared under the collation of the column, as the index compares.
			values = r.args.sent(buffer[:0], m.values, column.Type)
			if slices.ContainsFunc(values, func(d datum) bool { return !d.plain() }) {
				continue
			}
		default:
			values = r.args.canonical(buffer[:0], s.table, m)
		}
		if len(values) > 0 && r.foundAll(s, len(values)) {
			return true
		}
	}
	return false
}

// addReturnedKeys depends on the keys in the result. It reports whether any is NULL, as after an outer join that
// found no row, and whether all the others are certain.
func (r *readTagger) addReturnedKeys(s *source) (unmatched, ok bool) {
	if r.rows > r.room() {
		return false, false
	}
	base := s.part(partKey)
rows:
	for row := range slices.Chunk(r.result.Cells, len(r.result.Columns)) {
		tag := base
		for i, at := range s.keyCells {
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

// addEntering depends on the writes that can bring another row into the result.
func (r *readTagger) addEntering(s *source) {
	matched := r.addMatch(s)
	update := partFiltered
	if matched < 0 {
		r.add(s.part(partInserted))
		update = partColumn
	}
	for column := range s.Columns {
		if s.mentionedIn(column, selecting) && column != matched && !s.inKey(column) {
			r.add(s.columnPart(update, column))
		}
	}
}

// addMatch depends on the rows that take the values of one match, and returns its column, or -1.
func (r *readTagger) addMatch(s *source) int {
	for _, m := range s.matches {
		if s.hasValueTags(m.column) && r.addValues(s.table, m, r.room()) {
			r.add(s.columnPart(partValue, m.column))
			return m.column
		}
	}
	return -1
}
