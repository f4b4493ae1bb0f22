package plan

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// maxGuesses bounds the schemas guessed from a text. Each costs the caller a round of locks.
const maxGuesses = 8

// beforeObject has the words that the name of a table, a view or a routine follows, and beforeSchema those
// that the name of a schema does.
var (
	beforeObject = []string{"table", "tables", "view", "trigger", "function", "procedure", "call", "into", "update",
		"from", "join", "truncate", "exists", "to", "on"}
	beforeSchema = []string{"database", "schema", "use"}
)

// elsewhere notes a schema that may be written.
func (w *walker) elsewhere(schema string) {
	if w.env.HomeOnly && schema != "" && schema != w.env.Home && !slices.Contains(w.plan.Elsewhere, schema) {
		w.plan.Elsewhere = append(w.plan.Elsewhere, schema)
	}
}

// guessElsewhere adds the schemas that a statement may write when its names could not be resolved. It reads the
// text, as the analysis of DDL lists no names. A qualifier in no telling place may be an alias, and comes last.
func (w *walker) guessElsewhere() {
	if !w.env.HomeOnly || len(w.st.Text) > sqltext.MaxLength {
		return
	}
	for _, target := range w.st.Targets {
		w.guess(target.Name.Schema, maxGuesses)
	}
	var (
		doubtful     []string
		before, last sqltext.Token
		wantsSchema  bool
	)
	lexer := sqltext.NewLexer(w.st.Text, w.st.Syntax)
	for t := lexer.Next(); t.Kind != sqltext.End; before, last, t = last, t, lexer.Next() {
		switch {
		case wantsSchema && (t.Is("if") || t.Is("not") || t.Is("exists")):
			continue
		case wantsSchema && isName(t):
			w.guess(t.Ident(w.st.Syntax), maxGuesses)
		case t.Text != "." || !isName(last):
		case slices.ContainsFunc(beforeObject, before.Is):
			w.guess(last.Ident(w.st.Syntax), maxGuesses)
		case len(doubtful) < maxGuesses && !slices.Contains(doubtful, last.Ident(w.st.Syntax)):
			doubtful = append(doubtful, last.Ident(w.st.Syntax))
		}
		wantsSchema = slices.ContainsFunc(beforeSchema, t.Is)
	}
	for _, qualifier := range doubtful {
		w.guess(qualifier, maxGuesses/2)
	}
}

func (w *walker) guess(schema string, limit int) {
	if len(w.plan.Elsewhere) < limit {
		w.elsewhere(w.fold(schema, w.env.FoldRelations))
	}
}

func isName(t sqltext.Token) bool { return t.Kind == sqltext.Word || t.Kind == sqltext.Quoted }
