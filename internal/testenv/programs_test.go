package testenv

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// programArgument gives, for each function that starts or finds a program, the index of the argument that names it.
var programArgument = map[string]int{
	"exec.Command": 0, "exec.CommandContext": 1, "exec.LookPath": 0,
	"os.StartProcess": 0, "syscall.Exec": 0, "syscall.ForkExec": 0,
	"testenv.Start": 1, "testenv.Program": 1,
}

// sourceFile is a parsed Go file.
type sourceFile struct{ *ast.File }

// callee returns the function that a call names, as "package.Name", whatever name the package was imported under.
func (f sourceFile) callee(call *ast.CallExpr) string {
	qualifier, name, _ := strings.Cut(types.ExprString(call.Fun), ".")
	for _, spec := range f.Imports {
		if spec.Name != nil && spec.Name.Name == qualifier {
			qualifier = path.Base(strings.Trim(spec.Path.Value, `"`))
		}
	}
	return qualifier + "." + name
}

// isListed reports whether an expression is known to give a listed program, or the test binary itself.
func (f sourceFile) isListed(expr ast.Expr) bool {
	switch expr := expr.(type) {
	case *ast.BasicLit:
		name, _ := strconv.Unquote(expr.Value)
		return installedWhen[name] != ""
	case *ast.IndexExpr:
		return types.ExprString(expr) == "os.Args[0]"
	case *ast.Ident:
		values := f.assignedTo(expr.Name)
		unlisted := func(value ast.Expr) bool {
			_, isVariable := value.(*ast.Ident) // Following these could go round in a circle.
			return isVariable || !f.isListed(value)
		}
		return len(values) > 0 && !slices.ContainsFunc(values, unlisted)
	case *ast.CallExpr:
		switch f.callee(expr) {
		case "os.Executable", "exec.LookPath", "testenv.Program": // The last two have their own argument checked.
			return true
		case "testenv.Must":
			return f.isListed(expr.Args[0])
		}
	}
	return false
}

// assignedTo returns every value that the file assigns to a variable of this name.
func (f sourceFile) assignedTo(name string) (values []ast.Expr) {
	for node := range ast.Preorder(f.File) {
		assignment, ok := node.(*ast.AssignStmt)
		if ok && types.ExprString(assignment.Lhs[0]) == name {
			values = append(values, assignment.Rhs[0])
		}
	}
	return values
}

// unlistedPrograms returns the expressions by which a file may start a program that is not on the list.
func (f sourceFile) unlistedPrograms() (found []ast.Expr) {
	for node := range ast.Preorder(f.File) {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			continue
		}
		index, startsProgram := programArgument[f.callee(call)]
		if startsProgram && !f.isListed(call.Args[index]) {
			found = append(found, call.Args[index])
		}
	}
	return found
}

func TestEveryProgramThatTheCheckoutStartsIsListed(t *testing.T) {
	const root = "../.."
	checksAtRunTime := filepath.Join(root, "internal/testenv/programs.go")
	positions := token.NewFileSet()
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isHidden := name != root && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && isHidden {
			return filepath.SkipDir
		}
		if filepath.Ext(name) != ".go" || name == checksAtRunTime {
			return nil
		}
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, expr := range (sourceFile{file}).unlistedPrograms() {
			t.Errorf("%s: %s is not known to be in internal/testenv/programs.txt: list it, and name it by a literal or by testenv.Program",
				positions.Position(expr.Pos()), types.ExprString(expr))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnlistedProgramsAreFound(t *testing.T) {
	for body, want := range map[string]int{
		`exec.Command("pgrep", "psql")`:                         0,
		`exec.Command(os.Args[0])`:                              0,
		`exec.Command(testenv.Must(os.Executable()))`:           0,
		`p := testenv.Program(t, "chromium"); exec.Command(p)`:  0,
		`exec.Command("psql")`:                                  1,
		`run.CommandContext(ctx, "psql")`:                       1,
		`p, _ := exec.LookPath("psql"); exec.Command(p)`:        1,
		`p := "go"; p = os.Getenv("PROGRAM"); exec.Command(p)`:  1,
		`func(name string) { exec.Command(name) }("redis-cli")`: 1,
		`testenv.Start(t, "haproxy", nil)`:                      1,
	} {
		file := Must(parser.ParseFile(token.NewFileSet(), "", `package p; import run "os/exec"; func f() {`+body+`}`, 0))
		if got := len(sourceFile{file}.unlistedPrograms()); got != want {
			t.Errorf("%s: found %d unlisted programs, want %d", body, got, want)
		}
	}
}

func TestAnInstalledProgramIsRefusedUnlessListed(t *testing.T) {
	defer func() {
		if message, _ := recover().(string); !strings.Contains(message, "programs.txt") {
			t.Errorf("got the panic %q, want one that names the list", message)
		}
	}()
	unlisted := "true"
	Program(t, unlisted)
}
