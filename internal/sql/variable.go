package sql

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// declare reads DECLARE as far as it is a prefix: PL/pgSQL's section, or the head of a MySQL handler. It reads
// MySQL's other declarations whole.
func (p *parser) declare() bool {
	p.advance()
	switch {
	case p.family != MySQL:
		p.procedural, p.declaring = true, true
	case p.tok.is("continue", "exit", "undo") && p.next.is("handler"):
		p.skipPast("for")
		for more := true; more; more = p.accept(",") {
			if p.accept("sqlstate", "not") {
				p.accept("value")
			}
			p.advance()
		}
	default:
		for more := true; more && p.atName(); more = p.accept(",") {
			p.addName(&p.locals, p.local())
			p.advance()
		}
		p.initialValue()
	}
	return true
}

// declaration reads one entry of a PL/pgSQL DECLARE section.
func (p *parser) declaration() {
	name := p.local()
	p.advance()
	if p.tok.is("cursor", "scroll", "no") {
		p.addName(&p.cursors, name)
	}
	// An assignment converts whatever it is given. With %TYPE, the table stands for its column's type.
	for !p.atEnd() && !p.tok.is(valueWords...) {
		if !p.atName() {
			p.advance()
			continue
		}
		c := p.chain()
		for ; c.n > 0; c.n-- {
			p.addConversion(Conversion{c.name(), opaque})
		}
	}
	p.initialValue()
}

// valueWords end the type in a declaration.
var valueWords = []string{"default", ":=", "=", "for", "is"}

// initialValue skips a declaration's type, and reads its default or its cursor's query.
func (p *parser) initialValue() {
	if p.skipPast(valueWords...) {
		p.queryOrWrite()
	}
}

// local returns the token at the cursor as the name of a variable.
func (p *parser) local() Name { return Name{Name: Lower(p.tok.Ident(p.st.Syntax))} }

// isLocal reports whether SET would assign a declared variable. Scopes are not followed, so a setting that
// matters beyond the session's key never counts as one.
func (p *parser) isLocal() bool {
	name := p.local()
	return p.locals.has(name) && !transactionSettings[name.Name] && name.Name != "autocommit" && name.Name != "sql_mode"
}

// variables reads a list of things assigned to.
func (p *parser) variables() {
	for more := true; more; more = p.accept(",") {
		switch {
		case p.atName():
			c := p.chain()
			if p.family == PostgreSQL && c.n > 1 && !slices.Contains(c.parts[:c.n], "new") {
				p.volatile(bypass.TextAsTime) // A record's field may be a date.
			}
		case p.tok.Kind == Variable:
			p.observeVariable()
			p.advance()
		case p.tok.Kind == Param:
			p.advance()
		default:
			p.fail()
		}
	}
}
