package cachedsqlite

import (
	"database/sql/driver"
	"os"
	"path/filepath"
	"testing"

	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestEveryPathToAFileIsOneDatabase(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	want := connect(t, filepath.Join(dir, "a.db"), "CREATE TABLE t (n)").session()
	if err := os.Symlink("a.db", "link.db"); err != nil {
		t.Fatal(err)
	}
	for _, dsn := range []string{"a.db", "link.db?_fk=1", "file:./a.db?mode=ro"} {
		got := connect(t, dsn).session()
		if got.Database != want.Database || got.Key != want.Key || got.Private || got.Unsafe != "" {
			t.Errorf("%s: got %+v, want %+v", dsn, got, want)
		}
	}
}

func TestEachMemoryConnectionIsItsOwnDatabase(t *testing.T) {
	seen := map[string]bool{}
	for _, dsn := range []string{":memory:", ":memory:", "", "file::memory:", "file:x?mode=memory", "file:x?mode=memory"} {
		c := connect(t, dsn)
		s := c.session()
		if !s.Private || s.Unsafe != "" || seen[s.Database] || c.session().Database != s.Database {
			t.Errorf("%q: %+v", dsn, s)
		}
		seen[s.Database] = true
	}
}

type hidingWrapper struct{ driver.Conn }

type unwrappingWrapper struct{ driver.Conn }

func (w unwrappingWrapper) Unwrap() driver.Conn { return w.Conn }

func TestConnectionsThatCannotBeFollowedAreUnsafe(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.db")
	plain := connect(t, path, "CREATE TABLE t (n)")
	authorized := connect(t, path)
	if err := authorized.Dialled.(sqlite.AuthorizerRegisterer).RegisterAuthorizer(func(sqlite.AuthorizerActionCode, string, string, string, string) sqlite.AuthorizerReturnCode {
		return sqlite.AuthorizerOK
	}); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]client{
		"shared memory":   connect(t, "file::memory:?cache=shared"),
		"shared file":     connect(t, "file:"+path+"?cache=shared"),
		"memdb":           connect(t, "file:/x?vfs=memdb"),
		"immutable":       connect(t, "file:"+path+"?immutable=1"),
		"exclusive":       connect(t, newPath(t)+"?_pragma=locking_mode(exclusive)"),
		"writable schema": connect(t, path, "PRAGMA writable_schema=1"),
		"authorizer":      authorized,
		"hidden":          attach(t, hidingWrapper{plain.Dialled}),
	} {
		if s := c.session(); s.Unsafe == "" || s.Private || s.OpenFile == nil {
			t.Errorf("%s: %+v", name, s)
		}
	}
	if s := attach(t, unwrappingWrapper{plain.Dialled}).session(); s.Unsafe != "" {
		t.Errorf("a wrapper with Unwrap: %s", s.Unsafe)
	}
}

func TestKeyFollowsPragmasThatChangeResults(t *testing.T) {
	c := connect(t, ":memory:")
	seen := map[string]bool{c.session().Key: true}
	for _, pragma := range []string{
		"case_sensitive_like=1", "reverse_unordered_selects=1", "automatic_index=0",
		"full_column_names=1", "short_column_names=0", "trusted_schema=0", "threads=2", "cell_size_check=1", "read_uncommitted=1",
	} {
		c.exec("PRAGMA " + pragma)
		s := c.session()
		if seen[s.Key] || s.Unsafe != "" {
			t.Errorf("%s: %+v", pragma, s)
		}
		seen[s.Key] = true
	}
	if s := connect(t, ":memory:?_pragma=case_sensitive_like(1)").session(); s.Unsafe != "" {
		t.Errorf("case_sensitive_like in the DSN: %s", s.Unsafe)
	}
}

func TestTemporaryObjectsAreSeen(t *testing.T) {
	c := connect(t, newPath(t), "CREATE TABLE t (n)")
	if testenv.Must(c.Temporary(t.Context(), tableT[0])) {
		t.Error("t is hidden from the start")
	}
	c.exec("CREATE TEMP VIEW T AS SELECT 1")
	if !testenv.Must(c.Temporary(t.Context(), tableT[0])) || testenv.Must(c.Temporary(t.Context(), catalog.Name{Name: "u"})) || c.session().Opaque {
		t.Error("wrong answer with a temporary view")
	}
	c.exec("CREATE TEMP TRIGGER g AFTER INSERT ON main.t BEGIN SELECT 1; END")
	if !c.session().Opaque {
		t.Error("a temporary trigger is not noticed")
	}
}

func TestAskingDoesNotDisturbADeferredTransaction(t *testing.T) {
	eachMode(t, func(t *testing.T, w watched) {
		w.exec("CREATE TEMP TABLE x (n)", "INSERT INTO t (rowid) VALUES (41), (42)")
		if got := w.TxStatus(t.Context()); got != dialect.TxIdle {
			t.Errorf("before BEGIN: %v", got)
		}
		w.exec("BEGIN")
		w.session()
		testenv.Must(w.Temporary(t.Context(), tableT[0]))
		if got := w.TxStatus(t.Context()); got != dialect.TxOpen {
			t.Errorf("after BEGIN: %v", got)
		}
		if got := testenv.Must(w.value("SELECT last_insert_rowid() || ' ' || changes()")); got != "42 2" {
			t.Errorf("last_insert_rowid and changes are %s", got)
		}
		// A lock would fail the first of these, a snapshot the second.
		outsider(t, w.path)(increment)
		w.exec(increment, "COMMIT")
	})
}

func TestSessionIsReadWhileTheFileIsLocked(t *testing.T) {
	w := newWatched(t, "delete")
	outsider(t, w.path)("BEGIN EXCLUSIVE")
	c := connect(t, w.path+"?_busy_timeout=60000")
	if s := c.session(); s.Unsafe != "" {
		t.Error(s.Unsafe)
	}
	if got := testenv.Must(c.value("PRAGMA busy_timeout")); got != "60000" {
		t.Errorf("the busy timeout is now %s", got)
	}
}
