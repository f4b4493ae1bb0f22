package cachedsqlite

import (
	"database/sql"
	"database/sql/driver"
	"testing"

	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestSQLitesInternalsAreInReach(t *testing.T) {
	if err := checkInternals(); err != nil {
		t.Fatal(err)
	}
	// The check has no WAL to look at.
	w := newWatched(t, "wal")
	headers := newHeaderReader(w.handle)
	headers.UseWAL()
	before, ok := headers.ReadHeader()
	w.exec(increment)
	if after, _ := headers.ReadHeader(); !ok || after == before || !w.handle.Activity().WAL {
		t.Errorf("the WAL index is out of reach: read %t, before %x, after %x", ok, before, after)
	}
}

func TestAConnectionWithOtherFieldsHasNoHandle(t *testing.T) {
	type retyped struct {
		driver.Conn
		db, tls int
	}
	for _, conn := range []driver.Conn{nil, hidingWrapper{}, &hidingWrapper{}, &retyped{db: 1, tls: 1}} {
		if handleOf(conn) != nil {
			t.Errorf("%T has a handle", conn)
		}
	}
}

// failCheck makes the rest of the test run as on a version of the driver that fails checkInternals.
func failCheck(t *testing.T) {
	saved := internalsWork
	internalsWork = func() bool { return false }
	t.Cleanup(func() { internalsWork = saved })
}

func TestWithoutInternalsHitsStayFresh(t *testing.T) {
	failCheck(t)
	const query = "SELECT n FROM total"
	for _, mode := range []string{"wal", "delete"} {
		t.Run(mode, func(t *testing.T) {
			dsn := newPath(t) + noSync + "&_journal=" + mode
			c, outside := open(t, dsn+"&cache_ttl=1h"), outsider(t, dsn)
			c.settle(query, 30)
			for want := 32; want < 50; want += 4 {
				outside("UPDATE items SET n = n + 1")
				c.settle(query, want)
				c.exec("UPDATE items SET n = n + 1")
				c.settle(query, want+2)
			}

			tx := testenv.Must(c.Begin())
			testenv.Must(tx.Exec("UPDATE items SET n = 1"))
			if err := tx.Commit(); err != nil {
				t.Fatal(err)
			}
			c.settle(query, 2)
			outside("DROP VIEW total; CREATE VIEW total AS SELECT count(*) AS n FROM log")
			c.settle(query, 0)
			c.exec("INSERT INTO log VALUES (1)")
			c.settle(query, 1)
		})
	}
	memory := open(t, ":memory:")
	memory.settle(query, 30)
	memory.exec("DELETE FROM items WHERE id = 1")
	memory.settle(query, 20)
}

func TestWithoutInternalsTxStatusLeavesTransactionsAlone(t *testing.T) {
	failCheck(t)
	c := connect(t, ":memory:", "CREATE TABLE t (n)")
	for _, step := range []struct {
		statement string
		want      dialect.TxStatus
	}{
		{"INSERT INTO t VALUES (1)", dialect.TxIdle}, {"BEGIN; INSERT INTO t VALUES (2)", dialect.TxOpen}, {"ROLLBACK", dialect.TxIdle},
		{"SAVEPOINT s", dialect.TxOpen}, {"RELEASE s", dialect.TxIdle},
	} {
		c.exec(step.statement)
		if got := c.TxStatus(t.Context()); got != step.want {
			t.Errorf("after %s: got %d, want %d", step.statement, got, step.want)
		}
	}
	if got := testenv.Must(c.Query(t.Context(), "SELECT sum(n) FROM t"))[0][0]; got != "1" {
		t.Errorf("the rows add up to %s", got)
	}
}

func TestWithoutInternalsUnreadableSettingsSeparateEntries(t *testing.T) {
	failCheck(t)
	path := newPath(t) + noSync
	loose := open(t, path)
	strict := cached{testenv.Must(sql.Open(driverName, path+"&_pragma=case_sensitive_like(1)")), t}
	defer strict.Close()
	const query = "SELECT count(*) FROM items WHERE 'a' LIKE 'A'"
	loose.settle(query, 2)
	strict.settle(query, 0)
	loose.settle(query, 2)
}

func TestWithoutInternalsOnlyAKnownDSNIsCached(t *testing.T) {
	failCheck(t)
	path := newPath(t)
	plain := connect(t, path, "CREATE TABLE t (n)")
	wrapped := testenv.Must(testenv.Must(sqlite.NewConnector(path)).Connect(t.Context()))
	for want, c := range map[bypass.Reason]client{
		bypass.None:             plain,
		bypass.NoUnwrap:         attach(t, wrapped),
		bypass.SharedCache:      connect(t, "file::memory:?cache=shared"),
		bypass.OtherVFS:         connect(t, "file:/x?vfs=memdb"),
		bypass.NoFileLocking:    connect(t, "file::memory:?nolock=1"),
		bypass.ExclusiveLocking: connect(t, newPath(t)+"?_pragma=locking_mode(exclusive)"),
	} {
		if got := c.session().Unsafe; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	db := prepare(t, sql.OpenDB(testenv.Must(Wrap(testenv.Must(sqlite.NewConnector(":memory:")), cachedsql.Options{}))))
	db.read("SELECT n FROM total", 30)
	if db.read("SELECT n FROM total", 30) {
		t.Error("a connector whose DSN is not known is cached")
	}
}
