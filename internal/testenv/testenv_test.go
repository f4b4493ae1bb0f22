package testenv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestMain(m *testing.M) { Main(m) }

var eventually = Within(30 * time.Second)

func TestDatabasesAreApartAndUsersMayOnlyTouchRows(t *testing.T) {
	Each(t, func(t *testing.T, s *Server) {
		d := s.NewDatabase(t)
		d.Exec(t, "CREATE TABLE t (n INT)")
		if _, err := s.NewDatabase(t).Open(t).Exec("DELETE FROM t"); err == nil {
			t.Error("a new database has another's table")
		}
		if s.Process == nil {
			return
		}
		user := d.NewUser(t).Open(t)
		if _, err := user.Exec(d.Rebind("INSERT INTO t VALUES (?)"), 1); err != nil {
			t.Error(err)
		}
		if _, err := user.Exec("DROP TABLE t"); err == nil {
			t.Error("the limited account dropped a table")
		}
	})
}

func TestPrivateServerFreezesAndKeepsCommitsOverACrash(t *testing.T) {
	s := StartPostgreSQL(t)
	d := s.NewDatabase(t)
	d.Exec(t, "CREATE TABLE t AS SELECT 7 AS n")
	db := d.Open(t)
	if err := db.Ping(); err != nil {
		t.Fatal(err)
	}
	s.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if db.PingContext(ctx) == nil {
		t.Error("a frozen server answered on an open connection")
	}
	s.Restart()
	var n int
	if err := d.Open(t).QueryRow("SELECT n FROM t").Scan(&n); err != nil || n != 7 {
		t.Errorf("after the restart: %d, %v", n, err)
	}
}

func TestServerEndsWithAKilledTestBinary(t *testing.T) {
	if os.Getenv("TESTENV_VICTIM") != "" {
		s := Redis(t)
		fmt.Println(s.Addr, s.Dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	redisProgram.find(t)
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TESTENV_VICTIM=1")
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	var addr, dir string
	_, err := fmt.Fscan(bufio.NewReader(out), &addr, &dir)
	if err := errors.Join(err, accepts(t.Context(), addr), cmd.Process.Kill()); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait()
	eventually(t, "the server is gone", func() bool { return accepts(t.Context(), addr) != nil })
	eventually(t, "its files are gone", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, fs.ErrNotExist)
	})
}
