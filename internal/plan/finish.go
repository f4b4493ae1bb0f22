package plan

import (
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

// maxGuesses bounds the schemas guessed from qualifiers, most of which are aliases. Each costs the caller a
// round of locks.
const maxGuesses = 4

// finish turns a complete walk into its plan.
func (w *walker) finish() *Plan {
	p := w.plan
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
	p.Bypass = w.verdict()
	if len(p.Reads) > invalidate.MaxTags {
		p.Reads = nil
	}
	return p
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
func (w *walker) verdict() string {
	p := w.plan
	switch {
	case w.st.Kind == sqltext.Unknown:
		return bypassUnknown
	case w.st.Kind == sqltext.Harmless:
		return bypassNotQuery
	case w.st.Kind == sqltext.Write:
		return bypassWrite
	case p.Reach != invalidate.Nothing:
		if p.Bypass == bypassHiddenCode {
			return p.Bypass
		}
		if p.Provisional {
			return bypassUnknown
		}
		return bypassWrite
	case len(w.touched) == 0 && !p.Provisional:
		// Health checks must reach the database.
		return bypassNoTable
	case p.Bypass != "":
		return p.Bypass
	case p.Effects != 0 || p.Tx != sqltext.TxNone:
		return bypassSession
	case len(p.Reads) == 0:
		return bypassNoTable
	case len(p.Reads) > invalidate.MaxTags:
		return bypassTooMany
	}
	return ""
}

// guessElsewhere adds the schemas that a statement may write when its names could not be resolved.
func (w *walker) guessElsewhere() {
	if !w.env.HomeOnly {
		return
	}
	guess := func(name sqltext.Name, limit int) {
		if len(w.plan.Elsewhere) < limit {
			w.elsewhere(w.fold(name.Schema, w.env.FoldRelations))
		}
	}
	for _, target := range w.st.Targets {
		guess(target.Name, 2*maxGuesses)
	}
	for _, name := range w.st.Tables {
		guess(name, 2*maxGuesses)
	}
	for _, name := range w.st.Calls {
		guess(name, maxGuesses)
	}
	for _, name := range w.st.Names {
		guess(name, maxGuesses)
	}
}
