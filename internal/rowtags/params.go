package rowtags

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// typedOperands is a list of operands that are compared with, or stored in, a column of one class.
type typedOperands struct {
	class    catalog.Type
	operands []operand
}

// noteType records that the operands meet a column of the given class. It keeps the slice, not a copy, so that
// forgetUntypedParams can change the operands where they are used.
func (ts *tokens) noteType(class catalog.Type, operands []operand) {
	ts.typed = append(ts.typed, typedOperands{class, operands})
}

// fixesType reports whether PostgreSQL would give each parameter in the list a type of the list's class. The
// members of an IN list get a common type, so one unknown member leaves all of them in doubt. The classes Text
// and Other each hold types that compare differently.
func (t typedOperands) fixesType() bool {
	if t.class == catalog.Text || t.class == catalog.Other {
		return false
	}
	return !slices.ContainsFunc(t.operands, func(o operand) bool { return o == operand{} || !o.suits(t.class) })
}

// forgetUntypedParams replaces with the unknown operand each repeated parameter whose type is in doubt.
//
// PostgreSQL gives a parameter one type, from whichever use it analyses first, and converts the value for the
// other uses. In "SET name = $1 WHERE id = $1" the argument "002" is stored as "2". So the argument stands for
// the column's value only if every use of the parameter has been noted, and all with the same class.
func (ts *tokens) forgetUntypedParams() {
	if ts.syntax.Family != sqltext.PostgreSQL {
		return
	}
	uses := map[int]int{}
	for i := range ts.list {
		if t := &ts.list[i]; t.Kind == sqltext.Param {
			uses[t.Arg+1]++
		}
	}
	type typedParam struct {
		arg   int
		class catalog.Type
	}
	// Forgetting one member of a list casts doubt on the others, so this repeats until nothing changes.
	for changed := true; changed; {
		changed = false
		typedUses := map[typedParam]int{}
		for _, t := range ts.typed {
			if t.fixesType() {
				for _, o := range t.operands {
					typedUses[typedParam{o.arg, t.class}]++
				}
			}
		}
		for _, t := range ts.typed {
			for i, o := range t.operands {
				if uses[o.arg] > 1 && typedUses[typedParam{o.arg, t.class}] != uses[o.arg] {
					t.operands[i] = operand{}
					changed = true
				}
			}
		}
	}
}
