// Package testenv starts throwaway database and Redis servers for tests.
//
// Servers listen on free loopback ports and keep their files in temporary directories. A shared server
// starts on first use and lives as long as the test binary. A private one, from a Start function, ends
// with its test and may be killed, frozen and restarted.
//
// Under -short, every test that asks for a server is skipped.
//
// The file programs.txt lists every program that a test may start. Programs are looked for on PATH and in
// Debian's places, unless an environment variable names their directory:
// CACHEDSQL_MARIADB_BIN, CACHEDSQL_POSTGRES_BIN. A test whose server is missing is skipped, or fails if
// CACHEDSQL_REQUIRE_SERVERS is 1. MySQL, a second PostgreSQL and Valkey are used only when
// CACHEDSQL_MYSQL_BIN, CACHEDSQL_POSTGRES_NEXT_BIN and CACHEDSQL_VALKEY_BIN are set.
package testenv

import (
	"os"
	"sync"
	"testing"
)

var (
	exitMu sync.Mutex
	atExit []func()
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
		s.server, s.err = start()
		if s.err == nil {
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

// private gives a server that has just been started to one test, which stops it when it ends.
func private[S interface{ own(testing.TB) }](t testing.TB, server S, err error) S {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	server.own(t)
	return server
}
