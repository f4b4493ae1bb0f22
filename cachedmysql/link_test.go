package cachedmysql

import (
	"context"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// eachWrapping runs f with the driver's connection in reach and out of it.
func eachWrapping(t *testing.T, f func(t *testing.T, db *testenv.Database, open func() *link)) {
	for name, wrap := range map[string]func(driver.Conn) driver.Conn{
		"bare":    func(conn driver.Conn) driver.Conn { return conn },
		"wrapped": hide,
	} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, func(t *testing.T, db *testenv.Database) {
				f(t, db, func() *link { return attach(wrap(dial(t, db.DSN))) })
			})
		})
	}
}

func TestTxStatusFollowsTheServer(t *testing.T) {
	eachWrapping(t, func(t *testing.T, db *testenv.Database, open func() *link) {
		db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE PROCEDURE opens() START TRANSACTION",
			"CREATE PROCEDURE fails() BEGIN COMMIT; SIGNAL SQLSTATE '45000'; END")
		l := open()
		for _, step := range []struct {
			statement string
			want      dialect.TxStatus
		}{
			{"DO 1", dialect.TxIdle},
			{"BEGIN", dialect.TxOpen},
			{"SELECT nonsense", dialect.TxOpen},
			{"CREATE TABLE t (id INT)", dialect.TxIdle}, // commits, then fails
			{"CALL opens()", dialect.TxOpen},
			{"CALL fails()", dialect.TxIdle},
			{"XA START 'probe'", dialect.TxOpen},
		} {
			_ = l.exec(t.Context(), step.statement)
			if got := l.TxStatus(t.Context()); got != step.want {
				t.Errorf("after %s: got %d, want %d", step.statement, got, step.want)
			}
		}
		run(t, l, "XA END 'probe'", "XA ROLLBACK 'probe'", "SET autocommit = 0")
		if got := l.TxStatus(t.Context()); got != dialect.TxOpen {
			t.Errorf("with autocommit off: got %d", got)
		}
		_ = l.Dialled.Close()
		if got := l.TxStatus(t.Context()); got != dialect.TxUnknown {
			t.Errorf("when closed: got %d", got)
		}
	})
}

func TestTheDriversStatusFlagsAreInReach(t *testing.T) {
	conn := dial(t, testenv.MariaDB(t).NewDatabase(t).DSN)
	if _, ok := attach(conn).statusFlags(); !ok {
		t.Error("the driver has moved its status flags, so TxStatus falls back on SQL")
	}
}

// flaglessConn is a driver's connection that keeps something else under the name of the flags.
type flaglessConn struct {
	baseConn
	status string
}

func TestTxStatusDoesWithoutTheStatusFlags(t *testing.T) {
	l := connect(t, testenv.MariaDB(t).NewDatabase(t).DSN)
	l.base = &flaglessConn{baseConn: l.base, status: "idle"}
	idle := l.TxStatus(t.Context())
	run(t, l, "BEGIN")
	if open := l.TxStatus(t.Context()); idle != dialect.TxIdle || open != dialect.TxOpen {
		t.Errorf("got %d before BEGIN and %d after", idle, open)
	}
}

func TestADeadlockEndsOnlyTheVictimsTransaction(t *testing.T) {
	eachWrapping(t, func(t *testing.T, db *testenv.Database, open func() *link) {
		db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
		a, b := open(), open()
		run(t, a, "BEGIN", "DELETE FROM t WHERE id = 1")
		run(t, b, "BEGIN", "DELETE FROM t WHERE id = 2")
		done := make(chan error)
		go func() { done <- a.exec(t.Context(), "DELETE FROM t WHERE id = 2") }()
		victim, survivor, err := b, a, b.exec(t.Context(), "DELETE FROM t WHERE id = 1")
		if other := <-done; other != nil {
			victim, survivor, err = a, b, other
		}
		const deadlock = 1213
		if answer, ok := serverError(err); !ok || answer.Number != deadlock || !victim.Settled(err) {
			t.Fatalf("got %v, want a settled deadlock", err)
		}
		if v, s := victim.TxStatus(t.Context()), survivor.TxStatus(t.Context()); v != dialect.TxIdle || s != dialect.TxOpen {
			t.Errorf("victim %d, survivor %d", v, s)
		}
	})
}

func TestAbandonedStatementsAreNotSettled(t *testing.T) {
	eachWrapping(t, func(t *testing.T, db *testenv.Database, open func() *link) {
		l := open()
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		defer cancel()
		if err := l.exec(ctx, "DO SLEEP(5)"); err == nil || l.Settled(err) {
			t.Errorf("timed out with %v, yet settled", err)
		}
		if err := l.exec(t.Context(), "DO 1"); !l.Settled(err) {
			t.Errorf("%v sent nothing, yet is not settled", err)
		}

		l = open()
		id := l.value(t, "CONNECTION_ID()")
		done := make(chan error)
		go func() { done <- l.exec(t.Context(), "SELECT SLEEP(5)") }()
		waitForState(t, connect(t, db.DSN), id, "User sleep")
		db.Exec(t, "KILL "+id)
		if err := <-done; err == nil || l.Settled(err) {
			t.Errorf("killed with %v, yet settled", err)
		}
	})
}

func waitForState(t *testing.T, admin *link, id, state string) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); {
		if admin.value(t, "(SELECT STATE FROM information_schema.PROCESSLIST WHERE ID = "+id+")") == state {
			return
		}
	}
	t.Fatalf("connection %s never reached the state %q", id, state)
}

type rawWrapper struct{ driver.Conn }

func (w rawWrapper) Raw() driver.Conn { return w.Conn }

func TestAliveSeesThroughAWrapper(t *testing.T) {
	l := attach(rawWrapper{dial(t, testenv.MariaDB(t).NewDatabase(t).DSN)})
	if !l.Alive() {
		t.Error("not alive when new")
	}
	_ = l.Dialled.Close()
	if l.Alive() {
		t.Error("alive when closed")
	}
}

func TestTemporaryFindsOnlyShadows(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE `a``b` (id INT)", "CREATE TABLE plain (id INT)", "CREATE VIEW v AS SELECT 1 AS n", "CREATE VIEW w AS SELECT 1 AS n")
		user := account(t, db, "SELECT, CREATE TEMPORARY TABLES ON DB.*")
		for _, setting := range hostileSettings(db) {
			l := connect(t, user.With(setting))
			run(t, l, "CREATE TEMPORARY TABLE `a``b` (id INT)", "CREATE TEMPORARY TABLE v (id INT)")
			for name, want := range map[string]bool{"a`b": true, "v": true, "w": false, "plain": false, "missing": false} {
				if got, err := l.Temporary(t.Context(), catalog.Name{Schema: db.Name, Name: name}); got != want || err != nil {
					t.Errorf("%s: %s: got %v, %v", setting, name, got, err)
				}
			}
		}
	})
}
