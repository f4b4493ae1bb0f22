package sqltext

import (
	"slices"
	"strings"
)

// beforeExpression has the tokens, besides operators, that only an expression can follow.
var beforeExpression = []string{
	"(", "[", "and", "array", "between", "case", "distinct", "elseif", "elsif", "from", "if", "in", "interval", "like",
	"not", "on", "or", "perform", "return", "select", "when", "where", "while",
}

// readMentionsOfNew finds the columns of a trigger's NEW row that code may set. Every mention of NEW sets its
// column unless the tokens around it prove that it is only read. The scan is separate from the parser, so that a
// statement which the parser skips or misreads cannot hide an assignment.
func (a *analyzer) readMentionsOfNew(lexer Lexer) {
	var (
		c      cursor
		before item
		// inTargets is set within the list of variables after INTO, FOR or FOREACH.
		inTargets bool
		// inCall is set from CALL to the end of the statement.
		inCall bool
		// inArguments has an entry for each open parenthesis, set if it is within what may be a function call.
		inArguments = []bool{false}
		// afterName is set if the token before may be the name of a function.
		afterName bool
	)
	for c.start(lexer); c.tok.Kind != End; c.advance() {
		continuesList := c.tok.is(",", ".") || before.is(",", ".", "into", "strict", "for", "foreach")
		inTargets = c.tok.is("into", "for", "foreach") || inTargets && continuesList
		depth := len(inArguments) - 1
		switch {
		case c.tok.is("call", ";"):
			inCall = c.tok.is("call")
		case c.tok.is("("):
			inArguments = append(inArguments, inArguments[depth] || afterName)
		case c.tok.is(")") && depth > 0:
			inArguments = inArguments[:depth]
		case c.tok.mayName() && equalFold(c.tok.Ident(a.st.Syntax), "new"):
			column := c.columnOfNew()
			switch {
			case inTargets || inCall || !onlyRead(&before, &c.next):
				a.add(&a.assigns, Name{Name: column})
			case inArguments[depth] && a.family == MySQL && !slices.Contains(a.st.Passes, column):
				a.st.Passes = append(a.st.Passes, column)
			}
		}
		afterName = c.tok.mayName() || before.is(".")
		before = c.tok
	}
}

// columnOfNew moves from NEW to the column after it and returns its name, or "*" if the whole row may be meant.
func (c *cursor) columnOfNew() string {
	if c.next.word != "." {
		return "*"
	}
	c.advance()
	c.advance()
	if c.tok.Kind != Word && c.tok.Kind != Quoted {
		return "*"
	}
	return strings.ToLower(c.tok.Ident(c.lexer.syntax))
}

// onlyRead reports whether a variable between the two tokens cannot be the left side of an assignment.
func onlyRead(before, after *item) bool {
	switch {
	case before.is(">>", ":"):
		// These may end a label, which a statement follows.
		return false
	case before.Kind == Operator, before.is(beforeExpression...):
		return true
	case before.is(",", "then", "else"):
		// Both an expression and an assignment can start here.
		if after.Kind == Operator {
			return !strings.HasPrefix(after.Text, "=") && !strings.HasPrefix(after.Text, ":=")
		}
		return after.Kind == Word || after.Kind == End || after.is(",", ")", "]", ";")
	}
	return false
}
