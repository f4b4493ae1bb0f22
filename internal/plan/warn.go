package plan

import (
	"fmt"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// warning is about a relation that the account cannot see well enough.
type warning struct {
	about      *relation
	hiddenView bool
}

func (w *walker) warnHiddenView(view *relation) {
	if view.Definition.Hidden && w.st.Syntax.Family == sqltext.MySQL {
		w.warnings = append(w.warnings, warning{about: view, hiddenView: true})
	}
}

func (n warning) text() (key, message string) {
	name := n.about.Name.Schema + "." + n.about.Name.Name
	if n.hiddenView {
		return "hidden view " + name, fmt.Sprintf("the definition of view %q is hidden from this account, "+
			"so using it is never cached and invalidates every table; grant SHOW VIEW on it", name)
	}
	return "blind " + n.about.Blind, fmt.Sprintf("a write to %q invalidates every table: %s", name, n.about.Blind)
}
