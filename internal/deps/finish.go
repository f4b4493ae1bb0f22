package deps

import (
	"slices"
	"sync"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// finish turns a complete walk into its plan.
func (w *walker) finish() *Plan {
	p := w.plan
	w.list()
	if len(p.Writes) > invalidate.MaxTags {
		p.Writes = p.Writes[:invalidate.MaxTags]
		w.widen(invalidate.AllRows)
	}
	if p.Extent >= invalidate.AllRows {
		p.Immediate = p.Immediate || w.env.NonTransactional
		for _, schema := range w.env.Path {
			w.elsewhere(schema)
		}
		for _, t := range w.touched {
			if t.rel.Kind == catalog.View {
				w.elsewhere(t.rel.Name.Schema)
			}
		}
	}
	if w.lasting {
		p.Effects &^= sql.Local
	}
	p.Bypass = w.verdict()
	if p.Bypass == bypass.None {
		if w.needsDate {
			p.Reads = append(p.Reads, Today)
		}
		w.listRead()
		if len(p.appendChanged(slices.Clip(p.Reads), nil)) > invalidate.MaxTags {
			p.Bypass, p.read, p.query = bypass.TooManyTables, nil, nil
		}
	}
	p.Reads = p.Reads[:min(len(p.Reads), invalidate.MaxTags)]
	return p
}

// listRead gives the plan of a cacheable query what it needs to narrow its tags.
func (w *walker) listRead() {
	p, st, inFrom := w.plan, w.st, w.inFrom
	for _, t := range w.touched {
		p.read = append(p.read, w.table(t.rel, t.use&readIndirectly != 0))
	}
	// The function outlives the walker, and so must not refer to it.
	p.query = sync.OnceValue(func() *boundQuery {
		named := make(map[sql.Name]*table, len(inFrom))
		for _, entry := range inFrom {
			named[entry.name] = p.read[slices.IndexFunc(p.read, func(t *table) bool { return t.Relation == entry.relation })]
		}
		return bindQuery(st.Query, named, st.Syntax.Family)
	})
}

// list fills in the plan's relations and their tags.
func (w *walker) list() {
	p := w.plan
	for _, t := range w.touched {
		name := t.rel.Name
		p.Relations = append(p.Relations, name)
		if t.use&named != 0 {
			p.Direct = append(p.Direct, name)
		}
		if t.use&written != 0 {
			w.listWritten(w.table(t.rel, t.use&writtenIndirectly != 0))
		}
		if t.use&read != 0 && t.rel.Kind == catalog.Table && w.st.Kind == sql.Read {
			p.Reads = append(p.Reads, w.tag(t.rel))
		}
	}
}

func (w *walker) listWritten(t *table) {
	p := w.plan
	p.written = append(p.written, t)
	p.Writes = append(p.Writes, t.tag)
	if w.mutation != nil && w.mutation.Relation == t.Relation && !t.indirect {
		last := len(p.Writes) - 1
		p.Writes[0], p.Writes[last] = p.Writes[last], p.Writes[0]
		p.mutation = w.mutation
	}
	p.Immediate = p.Immediate || t.NonTransactional
	w.elsewhere(t.Name.Schema)
}

func (w *walker) table(rel *relation, indirect bool) *table {
	return &table{Relation: rel.Relation, tag: w.tag(rel), family: w.st.Syntax.Family, indirect: indirect}
}

func (w *walker) tag(rel *relation) invalidate.Tag {
	return invalidate.Table(w.env.Database, rel.Name.Schema, rel.Name.Name)
}

// verdict picks the most telling reason not to cache.
func (w *walker) verdict() bypass.Reason {
	p := w.plan
	switch {
	case w.st.Kind == sql.Unknown:
		return bypass.NotUnderstood
	case w.st.Kind == sql.Harmless:
		return bypass.NotQuery
	case w.st.Kind == sql.Write:
		return bypass.Write
	case p.Extent != invalidate.Nothing:
		if p.Bypass == bypass.UnreadableDefinition {
			return p.Bypass
		}
		if p.Provisional {
			return bypass.NotUnderstood
		}
		return bypass.Write
	case len(w.touched) == 0 && !p.Provisional:
		// Health checks must reach the database.
		return bypass.NoTable
	case p.Bypass != "":
		return p.Bypass
	case p.Effects != 0 || p.Tx != sql.TxNone:
		return bypass.ChangesSession
	case len(p.Reads) == 0:
		return bypass.NoTable
	case w.needsDate && w.env.ClockSkewed:
		return bypass.ClockSkew
	}
	return ""
}
