package sqltext

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// declare reads DECLARE as far as it is a prefix: PL/pgSQL's section, or the head of a MySQL handler. It reads
// MySQL's other declarations whole.
func (a *analyzer) declare() bool {
	a.advance()
	switch {
	case a.family != MySQL:
		a.procedural, a.declaring = true, true
	case a.tok.is("continue", "exit", "undo") && a.next.is("handler"):
		a.skipPast("for")
		for more := true; more; more = a.accept(",") {
			if a.accept("sqlstate", "not") {
				a.accept("value")
			}
			a.advance()
		}
	default:
		for more := true; more && a.atName(); more = a.accept(",") {
			a.add(&a.locals, a.local())
			a.advance()
		}
		a.initialValue()
	}
	return true
}

// declaration reads one entry of a PL/pgSQL DECLARE section.
func (a *analyzer) declaration() {
	name := a.local()
	a.advance()
	if a.tok.is("cursor", "scroll", "no") {
		a.add(&a.cursors, name)
	}
	// An assignment converts whatever it is given. With %TYPE, the table stands for its column's type.
	for !a.atEnd() && !a.tok.is(valueWords...) {
		if !a.atName() {
			a.advance()
			continue
		}
		c := a.chain()
		for ; c.n > 0; c.n-- {
			a.addConversion(Conversion{c.name(), opaque})
		}
	}
	a.initialValue()
}

// valueWords end the type in a declaration.
var valueWords = []string{"default", ":=", "=", "for", "is"}

// initialValue skips a declaration's type, and reads its default or its cursor's query.
func (a *analyzer) initialValue() {
	if a.skipPast(valueWords...) {
		a.query()
	}
}

// local returns the token at the cursor as the name of a variable.
func (a *analyzer) local() Name { return Name{Name: Lower(a.tok.Ident(a.st.Syntax))} }

// isLocal reports whether SET would assign a declared variable. Scopes are not followed, so a setting that
// matters beyond the session's key never counts as one.
func (a *analyzer) isLocal() bool {
	name := a.local()
	return a.locals.has(name) && !transactionSettings[name.Name] && name.Name != "autocommit" && name.Name != "sql_mode"
}

// variables reads a list of things assigned to.
func (a *analyzer) variables() {
	for more := true; more; more = a.accept(",") {
		switch {
		case a.atName():
			c := a.chain()
			if a.family == PostgreSQL && c.n > 1 && !slices.Contains(c.parts[:c.n], "new") {
				a.volatile(bypass.TextAsTime) // a record's field may be a date
			}
		case a.tok.Kind == Variable:
			a.variable()
			a.advance()
		case a.tok.Kind == Param:
			a.advance()
		default:
			a.fail()
		}
	}
}
