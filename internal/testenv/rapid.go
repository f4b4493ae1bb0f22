package testenv

import (
	"flag"
	"testing"
)

// SeedRapid makes pgregory.net/rapid try the same cases on every run and leave no files, unless the command
// line says otherwise.
func SeedRapid(t testing.TB) {
	t.Helper()
	DefaultFlag(t, "rapid.seed", "1")
	DefaultFlag(t, "rapid.nofailfile", "true")
}

// DefaultFlag sets a flag that has not been set yet.
func DefaultFlag(t testing.TB, name, value string) {
	t.Helper()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if given {
		return
	}
	if err := flag.Set(name, value); err != nil {
		t.Fatal(err)
	}
}
