package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// These select the functions of triggers that no write of ours fires. A subscription's worker fires only those
// that are enabled for replicas, on its tables and their partitions.
var (
	ddlTriggerFunctions        = `SELECT evtfoid FROM pg_event_trigger WHERE evtenabled <> 'D' AND evtevent <> 'login'`
	backgroundTriggerFunctions = `SELECT evtfoid FROM pg_event_trigger WHERE evtenabled <> 'D' AND evtevent = 'login'
		UNION ALL SELECT tgfoid FROM pg_trigger g WHERE EXISTS (SELECT FROM pg_subscription_rel) AND tgenabled IN ('A', 'R')
			AND ` + subscribed("g.tgrelid")
)

var serverFunctions = map[catalog.Name]string{sql.EventTriggers: ddlTriggerFunctions, catalog.ServerTriggers: backgroundTriggerFunctions}

func isServerCode(name catalog.Name) bool { return serverFunctions[name] != "" }

// serverCode answers for those of the names that stand for such triggers.
func (l *Link) serverCode(ctx context.Context, names []catalog.Name) (routines []*catalog.Routine, err error) {
	for _, name := range names {
		if !isServerCode(name) {
			continue
		}
		calls, err := describe[call](ctx, l, `SELECT row_to_json(r) FROM `+askedNames+`,
			(SELECT `+callColumns+` FROM pg_proc p WHERE p.oid = ANY (ARRAY(`+serverFunctions[name]+`))) r`, []catalog.Name{name})
		if err != nil {
			return nil, err
		}
		if len(calls) == 0 {
			continue
		}
		routine := &catalog.Routine{Name: name, Behaviour: catalog.AsWritten, Body: quoting("on").printed(selectCalls(calls))}
		// The functions behind foreign keys are built in, and yet write tables.
		if slices.ContainsFunc(calls, func(c call) bool { return strings.HasPrefix(c.Name, "RI_FKey_") }) {
			routine.Behaviour = catalog.Anything
		}
		routines = append(routines, routine)
	}
	return routines, nil
}
