package testenv

import (
	_ "embed" // for programs.txt
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

//go:embed programs.txt
var programList string

// installedWhen has the last column of programs.txt for each program: always, ci or never.
var installedWhen = parseProgramList(programList)

// reportedMissing has the names of the missing programs that the user has been told about.
var reportedMissing sync.Map

func parseProgramList(list string) map[string]string {
	programs := map[string]string{}
	for line := range strings.Lines(list) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#") {
			continue
		}
		programs[fields[0]] = fields[2]
	}
	return programs
}

// Program returns the path of a program that is listed in programs.txt. It skips the test under -short, and
// treats a missing program like a missing server.
func Program(t testing.TB, name string) string {
	t.Helper()
	return program{name: name}.find(t)
}

// program says where to look for an executable.
type program struct {
	name     string
	dirEnv   string // the environment variable that names its directory
	optional bool   // whether it is used only when that variable is set
}

// wanted reports whether tests should try to use the program.
func (p program) wanted() bool { return !p.optional || os.Getenv(p.dirEnv) != "" }

// find returns the program's path, or ends the test. Every server is found here before it is started, so this is
// the one place that skips server tests.
func (p program) find(t testing.TB) string {
	t.Helper()
	mustBeListed(p.name)
	if testing.Short() {
		t.Skipf("-short skips the tests that need %s", p.name)
	}
	if !p.wanted() {
		t.Skipf("set %s to the directory of %s to run this test", p.dirEnv, p.name)
	}
	if dir := os.Getenv(p.dirEnv); dir != "" {
		path, err := exec.LookPath(filepath.Join(dir, p.name))
		if err != nil {
			t.Fatalf("%s: %v", p.dirEnv, err)
		}
		return path
	}
	if path, ok := lookPath(p.name); ok {
		return path
	}
	if installedWhen[p.name] == "always" {
		if os.Getenv("CACHEDSQL_REQUIRE_SERVERS") == "1" {
			t.Fatalf("%s is not installed, and CACHEDSQL_REQUIRE_SERVERS is set", p.name)
		}
		_, reported := reportedMissing.LoadOrStore(p.name, true)
		if !reported {
			fmt.Fprintf(os.Stderr, "testenv: %s is not installed: skipping its tests (make test installs it)\n", p.name)
		}
	}
	t.Skipf("%s is not installed", p.name)
	return ""
}

// mustBeListed panics even if the program happens to be installed, because a new machine would not have it.
func mustBeListed(name string) {
	if installedWhen[name] == "" {
		panic("testenv: add " + name + " to internal/testenv/programs.txt, so that make test installs it")
	}
}

// lookPath tries the given directories, then PATH, then the places where Debian keeps servers.
func lookPath(name string, first ...string) (string, bool) {
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // The pattern is well formed.
	slices.Reverse(postgres)
	for _, dir := range slices.Concat(first, []string{"", "/usr/sbin"}, postgres) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, true
		}
	}
	return "", false
}

// toolPath returns the path of a tool that comes with the server at the given path.
func toolPath(server, tool string) string {
	mustBeListed(tool)
	if path, ok := lookPath(tool, filepath.Dir(server)); ok {
		return path
	}
	return tool // Running it reports that it is missing.
}

// command returns the command for a listed program, given by its name or by a path that this file has returned.
func command(path string, args ...string) *exec.Cmd {
	mustBeListed(filepath.Base(path))
	return exec.Command(path, args...)
}
