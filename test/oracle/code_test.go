package oracle

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sqlc-dev/oliphant"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// plpgsqlBody returns the body of a CREATE FUNCTION or PROCEDURE in PL/pgSQL.
func plpgsqlBody(text string) (body string, ok bool) {
	if !strings.Contains(strings.ToLower(text), "plpgsql") {
		return "", false
	}
	tree, err := oliphant.Parse(text)
	if err != nil || len(tree.GetStmts()) != 1 {
		return "", false
	}
	for _, option := range tree.GetStmts()[0].GetStmt().GetCreateFunctionStmt().GetOptions() {
		switch def := option.GetDefElem(); def.GetDefname() {
		case "as":
			body = def.GetArg().GetList().GetItems()[0].GetString_().GetSval()
		case "language":
			ok = def.GetArg().GetString_().GetSval() == "plpgsql"
		}
	}
	return body, ok
}

var embeddedSQL = regexp.MustCompile(`"query":("(?:[^"\\]|\\.)*")`)

// embedded returns what the parser sees in each query, expression and assignment of a parsed block.
func embedded(t *testing.T, tree string) (all []*facts) {
	t.Helper()
	for _, match := range embeddedSQL.FindAllStringSubmatch(tree, -1) {
		var text string
		if err := json.Unmarshal([]byte(match[1]), &text); err != nil {
			t.Fatal(err)
		}
		for _, attempt := range []string{text, "SELECT " + text, "SELECT " + strings.Replace(text, ":=", ",", 1)} {
			if f, err := parsePostgreSQL(attempt); err == nil {
				// Transition tables may go by these names.
				f.ctes = append(f.ctes, "new", "old")
				all = append(all, f)
				break
			}
		}
	}
	return all
}

func TestCodeAnalyserAgreesOnPLpgSQL(t *testing.T) {
	g := grammars[slices.IndexFunc(grammars, func(g grammar) bool { return g.name == "PostgreSQL" })]
	var bodies, unknown int
	for _, text := range g.shipped(t) {
		body, ok := plpgsqlBody(text)
		if !ok {
			continue
		}
		tree, err := oliphant.ParsePlPgSqlToJSON(text)
		if err != nil {
			continue
		}
		bodies++
		st := sql.AnalyzeCode(body, g.syntax)
		if st.Kind == sql.Unknown {
			unknown++
			if !strings.Contains(strings.ToLower(body), "execute") {
				logDetail(t, "unknown", body)
			}
			continue
		}
		if strings.Contains(tree, `"PLpgSQL_stmt_dyn`) || strings.Contains(tree, `"dynquery"`) {
			t.Errorf("dynamic SQL is not Unknown in: %.600q", body)
		}
		for _, f := range embedded(t, tree) {
			f.query = true // code may have any number of statements
			if fault := missed(st, f); fault != "" {
				t.Errorf("%s in: %.600q", fault, body)
			}
		}
	}
	t.Logf("%d bodies, %d Unknown", bodies, unknown)
	if bodies < 300 || unknown*4 > bodies {
		t.Error("want at least 300 bodies, and at most a quarter Unknown")
	}
}
