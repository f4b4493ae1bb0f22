package cachedpgx

import (
	"database/sql/driver"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// eachServer runs f on a new database of each version of PostgreSQL.
func eachServer(t *testing.T, f func(t *testing.T, db *testenv.Database)) {
	t.Run("postgres", func(t *testing.T) { f(t, testenv.PostgreSQL(t).NewDatabase(t)) })
	if os.Getenv("CACHEDSQL_POSTGRES_NEXT_BIN") != "" {
		t.Run("postgres-next", func(t *testing.T) { f(t, testenv.PostgreSQLNext(t).NewDatabase(t)) })
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, connector driver.Connector) *link {
	t.Helper()
	conn, err := connector.Connect(t.Context())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return pgxDialect{}.Link(conn, dialect.Settings{}).(*link)
}

func dial(t testing.TB, dsn string) *link {
	t.Helper()
	connector, _, err := pgxDialect{}.Connector(dsn)
	check(t, err)
	return connect(t, connector)
}

// wrapper is another driver's connection that does not show what it wraps.
type wrapper struct {
	driver.Conn
	driver.QueryerContext
	driver.ExecerContext
	driver.SessionResetter
}

func wrap(conn driver.Conn) wrapper {
	return wrapper{conn, conn.(driver.QueryerContext), conn.(driver.ExecerContext), conn.(driver.SessionResetter)}
}

func dialWrapped(t testing.TB, dsn string) *link {
	return pgxDialect{}.Link(wrap(dial(t, dsn).Dialled), dialect.Settings{}).(*link)
}

func (l *link) mustRun(t testing.TB, script string) {
	t.Helper()
	_, err := l.Run(t.Context(), script)
	check(t, err)
}

// behindPooler returns the database as reached through PgBouncer in transaction mode.
func behindPooler(t *testing.T, db *testenv.Database) *testenv.Database {
	host, port, _ := net.SplitHostPort(db.Addr)
	pooler := testenv.Start(t, "pgbouncer", func(dir, listen string) []string {
		config := filepath.Join(dir, "pgbouncer.ini")
		check(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
* = host=%s port=%s user=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`, host, port, db.User, listen), 0o644))
		return []string{config}
	})
	return db.At(pooler.Addr)
}

// eachRoute runs f for each way to reach a database: open gives a new link each time.
func eachRoute(t *testing.T, db *testenv.Database, f func(t *testing.T, open func() *link)) {
	t.Run("direct", func(t *testing.T) { f(t, func() *link { return dial(t, db.DSN) }) })
	t.Run("wrapped", func(t *testing.T) { f(t, func() *link { return dialWrapped(t, db.DSN) }) })
	t.Run("pooled", func(t *testing.T) {
		pooled := behindPooler(t, db)
		f(t, func() *link { return dial(t, pooled.DSN) })
	})
}
