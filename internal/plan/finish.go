package plan

import (
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/rowtags"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// finish turns a complete walk into its plan.
func (w *walker) finish() *Plan {
	p := w.plan
	p.warnings = w.warnings
	w.list()
	if len(p.Writes) > invalidate.MaxTags {
		p.Writes = p.Writes[:invalidate.MaxTags]
		w.reach(invalidate.AllRows)
	}
	if p.Reach >= invalidate.AllRows {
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
		p.Effects &^= sqltext.Local
	}
	if p.Bypass = w.verdict(); p.Bypass == "" {
		if w.dated {
			p.Reads = append(p.Reads, Today)
		}
		p.read = rowtags.NewRead(w.st, w.readTables())
		if len(p.Reads)+p.read.Widest() > invalidate.MaxTags {
			p.Bypass, p.read = bypass.TooManyTables, nil
		}
	}
	p.Reads = p.Reads[:min(len(p.Reads), invalidate.MaxTags)]
	return p
}

// readTables returns each relation that a query reads, under each name that it has in a FROM clause.
func (w *walker) readTables() []rowtags.Table {
	tables, inText := w.tables, len(w.tables)
	for _, t := range w.touched {
		table := rowtags.Table{Relation: t.rel.Relation, Tag: w.tag(t.rel), Indirect: t.use&readIndirectly != 0}
		listed := false
		for i := range inText {
			if tables[i].Relation == table.Relation {
				table.Name = tables[i].Name
				tables[i], listed = table, true
			}
		}
		if !listed {
			tables = append(tables, table)
		}
	}
	return tables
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
			p.Writes = append(p.Writes, w.tag(t.rel))
			p.written = append(p.written, rowtags.Table{Relation: t.rel.Relation, Tag: w.tag(t.rel), Indirect: t.use&writtenIndirectly != 0})
			if t.rel == w.target && t.use&writtenIndirectly == 0 {
				last := len(p.Writes) - 1
				p.Writes[0], p.Writes[last], p.write = p.Writes[last], p.Writes[0], w.change
			}
			p.Immediate = p.Immediate || t.rel.NonTransactional
			w.elsewhere(name.Schema)
		}
		if t.use&read != 0 && t.rel.Kind == catalog.Table && w.st.Kind == sqltext.Read {
			p.Reads = append(p.Reads, w.tag(t.rel))
		}
	}
}

func (w *walker) tag(rel *relation) invalidate.Tag {
	return invalidate.Table(w.env.Database, rel.Name.Schema, rel.Name.Name)
}

// verdict picks the most telling reason not to cache.
func (w *walker) verdict() bypass.Reason {
	p := w.plan
	switch {
	case w.st.Kind == sqltext.Unknown:
		return bypass.NotUnderstood
	case w.st.Kind == sqltext.Harmless:
		return bypass.NotQuery
	case w.st.Kind == sqltext.Write:
		return bypass.Write
	case p.Reach != invalidate.Nothing:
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
	case p.Effects != 0 || p.Tx != sqltext.TxNone:
		return bypass.ChangesSession
	case len(p.Reads) == 0:
		return bypass.NoTable
	case w.dated && w.env.Skewed:
		return bypass.ClockSkew
	}
	return ""
}
