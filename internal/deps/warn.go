package deps

import (
	"fmt"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// A warning tells of something that the account cannot see, and that therefore costs precision.
type warning struct {
	// key is the same for all warnings with one cause.
	key, message string
}

func (w *walker) warnHiddenView(view *relation) {
	if !view.Definition.Hidden || w.st.Syntax.Family != sql.MySQL {
		return
	}
	name := view.Name.Schema + "." + view.Name.Name
	w.plan.warnings = append(w.plan.warnings, warning{"hidden view " + name, fmt.Sprintf("the definition of view %q is hidden "+
		"from this account, so using it is never cached and invalidates every table; grant SHOW VIEW on it", name)})
}

func (w *walker) warnHiddenTriggers(rel *relation) {
	message := fmt.Sprintf("a write to %q invalidates every table: %s", rel.Name.Schema+"."+rel.Name.Name, rel.HiddenTriggers)
	w.plan.warnings = append(w.plan.warnings, warning{"blind " + rel.HiddenTriggers, message})
}

// report passes on the warnings whose causes are new.
func (p *Planner) report(warnings []warning) {
	for _, w := range warnings {
		_, repeated := p.warned.LoadOrStore(w.key, nil)
		if !repeated && p.warn != nil {
			p.warn(w.key, w.message)
		}
	}
}
