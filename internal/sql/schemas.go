package sql

import "slices"

var (
	// beforeObject has the words that the name of a table, a view or a routine follows.
	beforeObject = []string{"table", "tables", "view", "trigger", "function", "procedure", "call", "into", "update",
		"from", "join", "truncate", "exists", "to", "on"}
	// beforeSchema has the words that the name of a schema follows.
	beforeSchema = []string{"database", "schema", "use"}
)

// GuessSchemas returns the schemas that the text seems to name, for a statement such as DDL whose names the parser
// does not list. The likely ones stand where a schema is expected. The doubtful ones are other qualifiers, which
// may be aliases. Each list has no repeats, and is cut at the limit.
func (st *Statement) GuessSchemas(limit int) (likely, doubtful []string) {
	if len(st.Text) > MaxLength {
		return nil, nil
	}
	add := func(list []string, t Token) []string {
		if len(list) == limit {
			return list
		}
		return appendNew(list, t.Ident(st.Syntax))
	}
	var beforeLast, last Token
	wantsSchema := false
	for t := range Tokens(st.Text, st.Syntax) {
		switch {
		case wantsSchema && (t.Is("if") || t.Is("not") || t.Is("exists")):
			continue
		case wantsSchema && t.isIdentifier():
			likely = add(likely, t)
		case t.Text != "." || !last.isIdentifier():
		case slices.ContainsFunc(beforeObject, beforeLast.Is):
			likely = add(likely, last)
		default:
			doubtful = add(doubtful, last)
		}
		wantsSchema = slices.ContainsFunc(beforeSchema, t.Is)
		beforeLast, last = last, t
	}
	return likely, doubtful
}
