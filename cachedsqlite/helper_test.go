package cachedsqlite

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

const outsiderEnv = "CACHEDSQLITE_TEST_OUTSIDER"

func TestMain(m *testing.M) {
	if dsn := os.Getenv(outsiderEnv); dsn != "" {
		serveOutsider(dsn)
		return
	}
	goleak.VerifyTestMain(m)
}

// serveOutsider runs each line of input with the plain driver, and prints its error.
func serveOutsider(dsn string) {
	db := testenv.Must(sql.Open("sqlite", dsn))
	db.SetMaxOpenConns(1)
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		_, err := db.Exec(in.Text())
		fmt.Println(err)
	}
	_ = db.Close()
}

// outsider starts a second process, and returns a function that runs a statement in it.
func outsider(t testing.TB, dsn string) func(statement string) {
	cmd := exec.Command(testenv.Must(os.Executable()))
	cmd.Env = append(os.Environ(), outsiderEnv+"="+dsn, "GORACE=atexit_sleep_ms=0")
	in, out := testenv.Must(cmd.StdinPipe()), bufio.NewScanner(testenv.Must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	return func(statement string) {
		t.Helper()
		testenv.Must(fmt.Fprintln(in, statement))
		if !out.Scan() || out.Text() != "<nil>" {
			t.Errorf("outside, %s: %s", statement, out.Text())
		}
	}
}

// client is a plain connection with its link.
type client struct {
	*link
	t testing.TB
}

func connect(t testing.TB, dsn string, statements ...string) client {
	t.Helper()
	connector, _, err := sqliteDialect{}.Connector(dsn)
	if err != nil {
		t.Fatal(err)
	}
	return attach(t, testenv.Must(connector.Connect(t.Context())), statements...)
}

func attach(t testing.TB, conn driver.Conn, statements ...string) client {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	c := client{sqliteDialect{}.Link(conn, dialect.Settings{}).(*link), t}
	c.exec(statements...)
	c.session()
	return c
}

func (c client) try(statement string) error {
	_, err := c.Dialled.(driver.ExecerContext).ExecContext(context.Background(), statement, nil)
	return err
}

// value runs a query that gives one cell.
func (c client) value(text string) (string, error) {
	table, err := c.handle.Query(context.Background(), text)
	if err != nil {
		return "", err
	}
	return table[0][0], nil
}

func (c client) exec(statements ...string) {
	c.t.Helper()
	for _, statement := range statements {
		if err := c.try(statement); err != nil {
			c.t.Fatalf("%s: %v", statement, err)
		}
	}
}

func (c client) session() *dialect.Session { return testenv.Must(c.Session(context.Background())) }

func (c client) watch() dialect.File {
	f := c.session().OpenFile()
	c.t.Cleanup(func() { _ = f.Close() })
	return f
}

func (c client) bracketed(f dialect.File, exclusive bool, statements ...string) {
	c.t.Helper()
	defer f.Bracket(context.Background(), c.link, exclusive)()
	c.exec(statements...)
}

// newPath has characters that mean something in a URI.
func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "a #1 %41.db") }
