// Package testenv starts throwaway database and Redis servers for tests.
//
// Servers listen on free loopback ports and keep their files in temporary directories. A shared server
// starts on first use and lives as long as the test binary. A private one, from a Start function, ends
// with its test and may be killed, frozen and restarted.
//
// Programs are looked for on PATH and in Debian's places, unless a setting names their directory:
// CACHEDSQL_MARIADB_BIN, CACHEDSQL_POSTGRES_BIN. A test whose server is missing is skipped, or fails if
// CACHEDSQL_REQUIRE_SERVERS is 1. MySQL, a second PostgreSQL and Valkey are used only when
// CACHEDSQL_MYSQL_BIN, CACHEDSQL_POSTGRES_NEXT_BIN and CACHEDSQL_VALKEY_BIN are set.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

var (
	exitMu sync.Mutex
	atExit []func()

	reportedMissing sync.Map // program name -> true
)

// Main runs the tests, stops the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	Stop()
	os.Exit(code)
}

// Stop stops the shared servers, for a TestMain that has more to do than [Main].
func Stop() {
	exitMu.Lock()
	defer exitMu.Unlock()
	for _, stop := range atExit {
		stop()
	}
	atExit = nil
}

// shared is a server that is started once for the whole test binary.
type shared[S interface{ stop() }] struct {
	once   sync.Once
	server S
	err    error
}

func (s *shared[S]) get(t testing.TB, start func() (S, error)) S {
	t.Helper()
	s.once.Do(func() {
		if s.server, s.err = start(); s.err == nil {
			exitMu.Lock()
			defer exitMu.Unlock()
			atExit = append(atExit, s.server.stop)
		}
	})
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.server
}

// private ties a server that has just been started to one test.
func private[S interface{ own(testing.TB) }](t testing.TB, server S, err error) S {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	server.own(t)
	return server
}

// program says where to look for a server's executable.
type program struct {
	name     string
	setting  string // the environment variable that names its directory
	optional bool   // used only when the setting is given
}

// wanted reports whether tests should try to use the program.
func (p program) wanted() bool { return !p.optional || os.Getenv(p.setting) != "" }

// find returns the program's path, or ends the test.
func (p program) find(t testing.TB) string {
	t.Helper()
	if !p.wanted() {
		t.Skipf("set %s to the directory of %s to run this test", p.setting, p.name)
	}
	if dir := os.Getenv(p.setting); dir != "" {
		path, err := exec.LookPath(filepath.Join(dir, p.name))
		if err != nil {
			t.Fatalf("%s: %v", p.setting, err)
		}
		return path
	}
	if path, ok := lookPath(p.name); ok {
		return path
	}
	if os.Getenv("CACHEDSQL_REQUIRE_SERVERS") == "1" {
		t.Fatalf("%s is not installed, and CACHEDSQL_REQUIRE_SERVERS is set", p.name)
	}
	if _, again := reportedMissing.LoadOrStore(p.name, true); !again {
		fmt.Fprintf(os.Stderr, "testenv: %s is not installed: skipping its tests (make test installs it)\n", p.name)
	}
	t.Skipf("%s is not installed", p.name)
	return ""
}

// lookPath tries the given directories, then PATH, then the places where Debian keeps servers.
func lookPath(name string, first ...string) (string, bool) {
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // the pattern is well formed
	slices.Reverse(postgres)
	for _, dir := range slices.Concat(first, []string{"", "/usr/sbin"}, postgres) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, true
		}
	}
	return "", false
}

// beside returns the path of a tool that comes with the server at the given path.
func beside(server, tool string) string {
	if path, ok := lookPath(tool, filepath.Dir(server)); ok {
		return path
	}
	return tool // running it reports that it is missing
}
