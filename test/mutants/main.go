// Command mutants shows that the tests notice faults. For each fault in table.go it builds a test
// with one file replaced, through go test -overlay, and expects the test to fail. The checkout is not changed.
//
// Run it from the module's root. Arguments name the mutants to try; the default is all of them.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	chosen := mutants
	if len(os.Args) > 1 {
		chosen = nil
	}
	for _, name := range os.Args[1:] {
		i := slices.IndexFunc(mutants, func(m mutant) bool { return m.name == name })
		if i < 0 {
			log.Fatalf("no mutant is named %q", name)
		}
		chosen = append(chosen, mutants[i])
	}
	status := 0
	for _, m := range chosen {
		if err := m.try(); err != nil {
			fmt.Printf("FAIL    %s: %v\n", m.name, err)
			status = 1
		} else {
			fmt.Printf("caught  %s\n", m.name)
		}
	}
	os.Exit(status)
}

// mutate returns the file's text with the fault in it.
func (m mutant) mutate(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return "", fmt.Errorf("%s holds %q %d times, want once", m.file, m.old, n)
	}
	return strings.Replace(string(source), m.old, m.new, 1), nil
}

func (m mutant) try() error {
	text, err := m.mutate(".")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	mutated, overlay := filepath.Join(dir, "mutated"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{m.file: mutated}})
	if err := errors.Join(err, os.WriteFile(mutated, []byte(text), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return err
	}
	out, err := exec.Command("go", "test", "-count=1", "-failfast", "-vet=off", "-overlay", overlay, "-run", m.run, m.pkg).CombinedOutput()
	switch {
	case err == nil:
		return fmt.Errorf("the test passed:\n%s", out)
	case !strings.Contains(string(out), "--- FAIL") || !strings.Contains(string(out), m.output):
		return fmt.Errorf("go test failed, but no test said %q: %w\n%s", m.output, err, out)
	}
	return nil
}
