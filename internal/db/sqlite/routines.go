package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// These flags of PRAGMA function_list are SQLITE_DETERMINISTIC and SQLITE_INNOCUOUS.
const flagDeterministic, flagInnocuous = 0x800, 0x200000

// operatorFunctions run without being called by name.
var operatorFunctions = []string{"like", "glob", "regexp", "->", "->>"}

// pureTables are the table-valued functions whose rows follow from their arguments.
var pureTables = []string{"json_each", "json_tree", "jsonb_each", "jsonb_tree"}

// functions has what all connections of the process have listed of their functions. These belong to a
// connection while a catalog serves many, so a name is pure only if it is so on every one.
var functions = struct {
	// generation moves when a name stops being pure.
	generation atomic.Uint64

	mu   sync.Mutex
	pure map[string]bool
}{pure: map[string]bool{}}

// learnFunctions reads the connection's functions once: the driver registers them as it connects.
func (l *Link) learnFunctions() error {
	if l.functionsKey != "" {
		return nil
	}
	list, err := query(l.conn, "PRAGMA function_list")
	if err != nil {
		return err
	}
	pure := map[string]bool{}
	var added []string
	for _, row := range list {
		name, builtIn, scalar := sql.Lower(row[0]), row[1] == "1", row[2] == "s"
		flags, err := strconv.ParseInt(row[5], 10, 64)
		if err != nil {
			return fmt.Errorf("flags of function %s: %w", name, err)
		}
		if name == "like" && flags&flagInnocuous != 0 {
			// SQLite's own, perhaps registered anew by PRAGMA case_sensitive_like. The driver never sets this flag.
			builtIn = true
			flags = flagDeterministic
		}
		// Built-in aggregates lack the flag. sqlite_offset has it, but tells where a row is stored.
		builtInAggregate := builtIn && !scalar
		isPure := (flags&flagDeterministic != 0 || builtInAggregate) && name != "sqlite_offset"
		others, seen := pure[name]
		pure[name] = isPure && (others || !seen)
		if !builtIn {
			added = append(added, strconv.Quote(name)+row[4])
		}
		if !isPure && slices.Contains(operatorFunctions, name) {
			l.volatileOperator = true
		}
	}
	slices.Sort(added)
	l.functionsKey = ";" + strings.Join(added, "")
	recordFunctions(pure)
	return nil
}

// recordFunctions merges one connection's functions into those of the process.
func recordFunctions(pure map[string]bool) {
	functions.mu.Lock()
	defer functions.mu.Unlock()
	for name, isPure := range pure {
		wasPure, seen := functions.pure[name]
		functions.pure[name] = isPure && (wasPure || !seen)
		if wasPure && !isPure {
			functions.generation.Add(1)
		}
	}
}

// routineSource answers from functions.
type routineSource struct{}

// Routines answers for any name without a schema. No SQLite function writes a table through the connection that
// calls it, so one that is not known, such as a virtual table given arguments, is at worst volatile.
func (routineSource) Routines(_ context.Context, names []catalog.Name) ([]*catalog.Routine, error) {
	functions.mu.Lock()
	defer functions.mu.Unlock()
	var found []*catalog.Routine
	for _, name := range names {
		if name.Schema != "" {
			continue
		}
		r := &catalog.Routine{Name: name, Behaviour: catalog.Volatile, BuiltIn: true}
		pure, seen := functions.pure[name.Name]
		if !seen {
			pure = slices.Contains(pureTables, name.Name)
		}
		if pure {
			r.Behaviour = catalog.Pure
		}
		found = append(found, r)
	}
	return found, nil
}
