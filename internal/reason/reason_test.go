package reason

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// holder matches the names of the constants, variables, results and functions that reasons pass through.
var holder = regexp.MustCompile(`^((bypass|why|unsafe)([A-Z]\w*)?|Unsafe|Bypass|Obstacle|accessReasons|SchemaMoved|Unavailable|rare)$`)

func holds(name ast.Expr) bool {
	switch name := name.(type) {
	case *ast.Ident:
		return holder.MatchString(name.Name)
	case *ast.SelectorExpr:
		return holds(name.Sel)
	case *ast.StarExpr:
		return holds(name.X)
	}
	return false
}

// literals returns the strings that an expression can yield as they are.
func literals(e ast.Expr) (found []string) {
	var inner []ast.Expr
	switch e := e.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil && e.Kind == token.STRING && text != "" {
			return []string{text}
		}
	case *ast.CompositeLit:
		inner = e.Elts
	case *ast.KeyValueExpr:
		inner = []ast.Expr{e.Value}
	case *ast.CallExpr:
		if f, ok := e.Fun.(*ast.SelectorExpr); ok && f.Sel.Name == "Or" {
			inner = e.Args
		}
	}
	for _, e := range inner {
		found = append(found, literals(e)...)
	}
	return found
}

func reasonsIn(file *ast.File) (found []string) {
	returnsOne := false
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			returnsOne = holds(n.Name) || n.Type.Results != nil && slices.ContainsFunc(n.Type.Results.List, func(f *ast.Field) bool {
				return len(f.Names) > 0 && holds(f.Names[0])
			})
		case *ast.ReturnStmt:
			if returnsOne && len(n.Results) > 0 {
				found = append(found, literals(n.Results[len(n.Results)-1])...)
			}
		case *ast.ValueSpec:
			for i, value := range n.Values {
				if holds(n.Names[i]) {
					found = append(found, literals(value)...)
				}
			}
		case *ast.AssignStmt:
			for i, value := range n.Rhs {
				if holds(n.Lhs[i]) {
					found = append(found, literals(value)...)
				}
			}
		case *ast.CallExpr:
			if f, ok := n.Fun.(*ast.SelectorExpr); ok && len(n.Args) > 0 && slices.Contains([]string{"begin", "pass", "bypass", "volatile"}, f.Sel.Name) {
				found = append(found, literals(n.Args[len(n.Args)-1])...)
			}
		}
		return true
	})
	return found
}

func TestEveryReasonInTheSourceHasWordsAndNoOtherDoes(t *testing.T) {
	used := map[string]bool{}
	for _, dir := range []string{".", "cached*", "internal/backend", "internal/connection", "internal/lookup", "internal/plan", "internal/sqltext", "internal/statement"} {
		paths, _ := filepath.Glob(filepath.Join("../..", dir, "*.go"))
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for _, reason := range reasonsIn(file) {
				if used[reason] = true; texts[reason].Why == "" || texts[reason].Advice == "" {
					t.Errorf("%s gives the reason %q, which reason.go does not explain", path, reason)
				}
			}
		}
	}
	for reason := range texts {
		if !used[reason] {
			t.Errorf("nothing gives the reason %q", reason)
		}
	}
}

func TestUnknownReasonIsStillNamed(t *testing.T) {
	if text := Of("full moon"); !strings.Contains(text.Why, "full moon") || text.Advice == "" {
		t.Errorf("got %+v", text)
	}
}
