package deps

import (
	"database/sql/driver"
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// params says which of a statement's arguments can be trusted to stand for a column's value.
//
// PostgreSQL gives a parameter one type, from whichever use it analyses first, and converts the value for the other
// uses. In "SET name = $1 WHERE id = $1" the argument "002" is stored as "2". So a repeated parameter is trusted
// only if every use of it is known to meet a column, and all those columns are of one class.
type params struct {
	uses sql.Params
	// repeated is set if that doubt can arise. Only then is typed filled in.
	repeated bool
	typed    []typedValues
	// untrusted has the positions of the arguments that are in doubt.
	untrusted map[int]bool
}

// typedValues is a list of values that are compared with, or stored in, a column of one class.
type typedValues struct {
	class  catalog.Type
	values []sql.Value
}

func newParams(uses sql.Params, family sql.Family) params {
	return params{uses: uses, repeated: family == sql.PostgreSQL && len(uses) > 0 && slices.Max(uses) > 1}
}

// note records that the values meet a column of the given class.
func (p *params) note(class catalog.Type, values ...sql.Value) {
	if p.repeated {
		p.typed = append(p.typed, typedValues{class, slices.Clone(values)})
	}
}

// judge finds the untrusted arguments, once every use that meets a column has been noted.
func (p *params) judge() {
	if !p.repeated {
		return
	}
	type typedArg struct {
		arg   int
		class catalog.Type
	}
	p.untrusted = map[int]bool{}
	// Doubt about one member of a list spreads to the others, so this repeats until nothing changes.
	for known := -1; known != len(p.untrusted); {
		known = len(p.untrusted)
		counts := map[typedArg]int{}
		for _, list := range p.typed {
			if !p.fixesType(list) {
				continue
			}
			for _, v := range list.values {
				if isParam(v) {
					counts[typedArg{v.Arg, list.class}]++
				}
			}
		}
		for _, list := range p.typed {
			for _, v := range list.values {
				if isParam(v) && p.uses[v.Arg] > 1 && counts[typedArg{v.Arg, list.class}] != p.uses[v.Arg] {
					p.untrusted[v.Arg] = true
				}
			}
		}
	}
	p.typed = nil
}

// fixesType reports whether PostgreSQL would give each parameter in the list a type of the list's class. The
// members of an IN list get a common type, so one unknown member leaves all of them in doubt. The classes Text
// and Other each hold types that compare differently.
func (p *params) fixesType(list typedValues) bool {
	if list.class == catalog.Text || list.class == catalog.Other {
		return false
	}
	return !slices.ContainsFunc(list.values, func(v sql.Value) bool {
		inDoubt := isParam(v) && p.untrusted[v.Arg]
		return inDoubt || v == sql.Value{} || !suits(v, list.class)
	})
}

func isParam(v sql.Value) bool { return v.Kind == sql.ParamValue || v.Kind == sql.ArrayValue }

// bind returns the arguments of one execution. It reports false unless each placeholder takes the argument at its
// own position: pgx takes options from the front of the list, and SQLite matches names first.
func (p *params) bind(args []driver.NamedValue) (arguments, bool) {
	named := slices.ContainsFunc(args, func(arg driver.NamedValue) bool { return arg.Name != "" })
	return arguments{args, p.untrusted}, !named && len(args) == len(p.uses)
}
