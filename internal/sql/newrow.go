package sql

import (
	"slices"
	"strings"
)

// newRow is the state of the search for the columns of a trigger's NEW row that code may set.
//
// Every mention of NEW sets its column unless the tokens around it prove that it is only read. The search looks at
// tokens alone, so that a statement which the parser skips or misreads cannot hide an assignment.
type newRow struct {
	before item
	// afterName is set if the token before may be the name of a function.
	afterName bool
	// inTargets is set within the list of variables after INTO, FOR or FOREACH.
	inTargets bool
	// inCall is set from CALL to the end of the statement.
	inCall bool
	// parentheses counts the open ones from the first that may be a function's.
	parentheses int
}

// beforeExpression has the tokens, besides operators, that only an expression can follow.
var beforeExpression = []string{
	"(", "[", "and", "array", "between", "case", "distinct", "elseif", "elsif", "from", "if", "in", "interval", "like",
	"not", "on", "or", "perform", "return", "select", "when", "where", "while",
}

// observeNewRow is observe for the Assigns and Passes of code.
func (p *parser) observeNewRow() {
	t, n := &p.tok, &p.newRow
	continuesList := t.is(",", ".") || n.before.is(",", ".", "into", "strict", "for", "foreach")
	n.inTargets = t.is("into", "for", "foreach") || n.inTargets && continuesList
	switch {
	case t.is("call", ";"):
		n.inCall = t.is("call")
	case t.is("(") && (n.afterName || n.parentheses > 0):
		n.parentheses++
	case t.is(")") && n.parentheses > 0:
		n.parentheses--
	case t.mayName() && equalFold(t.Ident(p.st.Syntax), "new"):
		column, after := p.columnOfNew()
		if n.inTargets || n.inCall || !onlyRead(&n.before, after) {
			p.addName(&p.assigns, Name{Name: column})
		} else if n.parentheses > 0 && p.family == MySQL {
			p.addName(&p.passes, Name{Name: column})
		}
	}
	n.afterName = t.mayName()
	n.before = *t
}

// columnOfNew returns the column that follows the NEW at the cursor, or "*" if the whole row may be meant. It also
// returns the token after both.
func (p *parser) columnOfNew() (column string, after Token) {
	if p.next.word != "." {
		return "*", p.next.Token
	}
	lexer := p.lexer
	name := lexer.Next()
	if !name.isIdentifier() {
		return "*", lexer.Next()
	}
	return strings.ToLower(name.Ident(p.st.Syntax)), lexer.Next()
}

// onlyRead reports whether a variable between the two tokens cannot be the left side of an assignment.
func onlyRead(before *item, after Token) bool {
	switch {
	case before.is(">>", ":"):
		// These may end a label, which a statement follows.
		return false
	case before.Kind == Operator, before.is(beforeExpression...):
		return true
	case !before.is(",", "then", "else"):
		return false
	}
	// Both an expression and an assignment can start here.
	if after.Kind == Operator {
		return !strings.HasPrefix(after.Text, "=") && !strings.HasPrefix(after.Text, ":=")
	}
	return after.Kind == Word || after.Kind == End || slices.Contains([]string{",", ")", "]", ";"}, after.Text)
}
