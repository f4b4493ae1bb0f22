package engine

import (
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sql"
)

var (
	textTypes = []string{"text", "varchar", "char", "character", "bpchar"}
	// formatted has the words that can make a constant whose text depends on the settings.
	formatted = []string{"float", "float4", "float8", "real", "double", "pi", "bytea", "decode"}
)

// hasSessionLiterals reports whether preparing a query may read a literal, as in '2020-01-01 05:00', or print a
// constant, as in sqrt(2)::text.
func hasSessionLiterals(st *sql.Statement) bool {
	var prints, constant bool
	var last sql.Token
	lexer := sql.NewLexer(st.Text, st.Syntax)
	for t := lexer.Next(); t.Kind != sql.End; last, t = t, lexer.Next() {
		if t.Kind == sql.String && strings.ContainsAny(t.Text, `0123456789\`) {
			return true
		}
		prints = prints || strings.HasPrefix(t.Text, "|") || slices.ContainsFunc(textTypes, t.Is)
		constant = constant || slices.ContainsFunc(formatted, t.Is) ||
			t.Kind == sql.Number && (last.Text == "(" || last.Text == "-" || last.Text == "^")
	}
	return prints && constant
}

// computesWithParams reports whether a query does more with some parameter than compare it or count rows by it.
func computesWithParams(st *sql.Statement) bool {
	if st.Kind != sql.Read {
		return false
	}
	lexer := sql.NewLexer(st.Text, st.Syntax)
	compared, listed := false, false
	for token := lexer.Next(); token.Kind != sql.End; token = lexer.Next() {
		switch {
		case token.Kind == sql.Param:
			if !compared && !lexer.Next().Is("is") {
				return true
			}
		case token.Text == "(" || token.Text == ",":
			compared = listed
		default:
			listed = token.Is("in") || token.Is("limit")
			compared = listed || token.Kind == sql.Operator && strings.Trim(token.Text, "<=>!") == "" && token.Text != "<<" && token.Text != ">>" ||
				slices.ContainsFunc([]string{"like", "between", "and", "offset"}, token.Is)
		}
	}
	return false
}

func hasParams(st *sql.Statement) bool {
	for lexer := sql.NewLexer(st.Text, st.Syntax); ; {
		if kind := lexer.Next().Kind; kind == sql.Param || kind == sql.End {
			return kind == sql.Param
		}
	}
}

func parseName(text string, syntax sql.Syntax) (name sql.Name, ok bool) {
	lexer := sql.NewLexer(text, syntax)
	for {
		part := lexer.Next()
		if part.Kind != sql.Word && part.Kind != sql.Quoted || name.Schema != "" {
			return name, false
		}
		name = sql.Name{Schema: name.Name, Name: part.Ident(syntax)}
		if next := lexer.Next(); next.Text != "." {
			return name, next.Kind == sql.End
		}
	}
}
