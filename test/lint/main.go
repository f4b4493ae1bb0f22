// Lint reports side effects in the initialisers of if and switch statements, where a reader easily misses them.
// An initialiser may only declare variables, as in "if err := f(); err != nil".
//
//	go run ./test/lint [-tests] FOLDER
//
// The check initClause of gocritic is not enough, because it lets assignments through.
package main

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	tests := flag.Bool("tests", false, "check _test.go files too")
	flag.Parse()
	positions := token.NewFileSet()
	found := false
	err := filepath.WalkDir(flag.Arg(0), func(name string, _ fs.DirEntry, err error) error {
		skipped := strings.HasSuffix(name, "_test.go") && !*tests
		if err != nil || skipped || filepath.Ext(name) != ".go" {
			return err
		}
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, statement := range hiddenSideEffects(file) {
			fmt.Printf("%s: move this initialiser to a line of its own\n", positions.Position(statement.Pos()))
			found = true
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	if found {
		os.Exit(1)
	}
}

// hiddenSideEffects returns the initialisers that do anything but declare variables.
func hiddenSideEffects(file *ast.File) (found []ast.Stmt) {
	for node := range ast.Preorder(file) {
		var initialiser ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			initialiser = node.Init
		case *ast.SwitchStmt:
			initialiser = node.Init
		case *ast.TypeSwitchStmt:
			initialiser = node.Init
		}
		assignment, isAssignment := initialiser.(*ast.AssignStmt)
		declares := isAssignment && assignment.Tok == token.DEFINE
		if initialiser != nil && !declares {
			found = append(found, initialiser)
		}
	}
	return found
}
