package plan

import (
	"fmt"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// cause is what keeps the account from seeing enough: a Relation's Blind, or else a hidden view.
type cause struct {
	blind string
	view  catalog.Name
}

type warning struct {
	cause
	about catalog.Name
}

func (w *walker) warnHiddenView(view *relation) {
	if view.Definition.Hidden && w.st.Syntax.Family == sqltext.MySQL {
		w.warnings = append(w.warnings, warning{cause{view: view.Name}, view.Name})
	}
}

func (p *Planner) report(warnings []warning) {
	for _, n := range warnings {
		if _, repeated := p.warned.LoadOrStore(n.cause, nil); repeated || p.warn == nil {
			continue
		}
		p.warn(n.text())
	}
}

func (n warning) text() (key, message string) {
	name := n.about.Schema + "." + n.about.Name
	if n.blind != "" {
		return "blind " + n.blind, fmt.Sprintf("a write to %q invalidates every table: %s", name, n.blind)
	}
	return "hidden view " + name, fmt.Sprintf("the definition of view %q is hidden from this account, "+
		"so using it is never cached and invalidates every table; grant SHOW VIEW on it", name)
}
