package main

import (
	"go/parser"
	"go/token"
	"testing"
)

func TestOnlyDeclarationsMayBeInitialisers(t *testing.T) {
	for body, want := range map[string]int{
		"if err := f(); err != nil {}":    0,
		"if v, ok := m[k]; ok {}":         0,
		"switch v := x.(type) {}":         0,
		"if err = f(); err != nil {}":     1,
		"if a {} else if n++; n > 1 {}":   1,
		"switch f(); {}":                  1,
		"switch n += 1; v := x.(type) {}": 1,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func f() {"+body+"}", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(hiddenSideEffects(file)); got != want {
			t.Errorf("%s: found %d, want %d", body, got, want)
		}
	}
}
