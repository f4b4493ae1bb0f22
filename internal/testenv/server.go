package testenv

import (
	"context"
	dbsql "database/sql"
	"errors"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the plain drivers
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// Server is a database server, or for SQLite a maker of files.
type Server struct {
	*Process // nil for SQLite

	Name   string // mariadb, mysql, postgres, postgres-next or sqlite
	Family sql.Family
	Plain  string // the plain driver's name
	Cached string // the caching driver's name
}

// product is one kind of database server.
type product struct {
	program program
	server  Server
	quit    syscall.Signal
	setup   func(p *Process) []string // the command line that makes the data directory
	args    func(p *Process) []string
	shared  shared[*Server]
}

var (
	mariaDB = &product{
		program: program{name: "mariadbd", dirEnv: "CACHEDSQL_MARIADB_BIN"},
		server:  Server{Name: "mariadb", Family: sql.MySQL, Plain: "mysql", Cached: "cachedmysql"},
		quit:    syscall.SIGKILL,
		setup: func(p *Process) []string {
			return slices.Concat([]string{toolPath(p.path, "mariadb-install-db")}, mysqlStorage(p),
				[]string{"--debug-no-sync", "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"})
		},
		args: func(p *Process) []string {
			return append(mysqlArgs(p), "--debug-no-sync", "--character-set-server=utf8mb4")
		},
	}
	mySQL = &product{
		program: program{name: "mysqld", dirEnv: "CACHEDSQL_MYSQL_BIN", optional: true},
		server:  Server{Name: "mysql", Family: sql.MySQL, Plain: "mysql", Cached: "cachedmysql"},
		quit:    syscall.SIGKILL,
		setup: func(p *Process) []string {
			return slices.Concat([]string{p.path}, mysqlStorage(p), []string{"--initialize-insecure"})
		},
		args: func(p *Process) []string {
			return append(mysqlArgs(p), "--mysqlx=OFF", "--sync-binlog=0", "--log-bin-trust-function-creators")
		},
	}
	postgres     = newPostgres("postgres", program{name: "postgres", dirEnv: "CACHEDSQL_POSTGRES_BIN"})
	postgresNext = newPostgres("postgres-next", program{name: "postgres", dirEnv: "CACHEDSQL_POSTGRES_NEXT_BIN", optional: true})

	sqlite = &Server{Name: "sqlite", Family: sql.SQLite, Plain: "sqlite", Cached: "cachedsqlite"}
)

// mysqlStorage writes each commit to the operating system and no further, which survives [Process.Kill].
func mysqlStorage(p *Process) []string {
	return []string{
		"--no-defaults", "--datadir=" + filepath.Join(p.Dir, "data"),
		"--innodb-buffer-pool-size=64M", "--innodb-log-file-size=8M", "--innodb-doublewrite=0",
		"--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=2", "--innodb-use-native-aio=0",
	}
}

func mysqlArgs(p *Process) []string {
	return append(mysqlStorage(p), "--bind-address=127.0.0.1", "--port="+p.Port,
		"--socket="+filepath.Join(p.Dir, "socket"), "--max-connections=500", "--max-connect-errors=1000000")
}

func newPostgres(name string, prog program) *product {
	return &product{
		program: prog,
		server:  Server{Name: name, Family: sql.PostgreSQL, Plain: "pgx", Cached: "cachedpgx"},
		quit:    syscall.SIGQUIT, // as abrupt as SIGKILL, but ends the backends and frees shared memory
		setup: func(p *Process) []string {
			return []string{toolPath(p.path, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}
		},
		args: func(p *Process) []string {
			return []string{
				"-D", "data", "-h", "127.0.0.1", "-p", p.Port, "-k", p.Dir,
				"--fsync=off", "--full-page-writes=off", "--shared-buffers=32MB", "--jit=off",
				"--max-connections=300", "--max-prepared-transactions=20",
			}
		},
	}
}

func (k *product) start(path string, args []string) (*Server, error) {
	s := k.server
	p := &Process{path: path, quit: k.quit, ready: s.ping}
	s.Process = p
	return &s, p.start(func() []string { return k.setup(p) }, func() []string { return append(k.args(p), args...) })
}

func (k *product) get(t testing.TB) *Server {
	t.Helper()
	path := k.program.find(t)
	return k.shared.get(t, func() (*Server, error) { return k.start(path, nil) })
}

func (k *product) startPrivate(t testing.TB, args []string) *Server {
	t.Helper()
	s, err := k.start(k.program.find(t), args)
	return private(t, s, err)
}

func (s *Server) ping(ctx context.Context, addr string) error {
	if err := accepts(ctx, addr); err != nil {
		return err
	}
	db, err := dbsql.Open(s.Plain, s.admin().DSN)
	if err != nil {
		return err
	}
	return errors.Join(db.PingContext(ctx), db.Close())
}

// MariaDB returns the shared MariaDB server.
func MariaDB(t testing.TB) *Server { t.Helper(); return mariaDB.get(t) }

// MySQL returns the shared MySQL server.
func MySQL(t testing.TB) *Server { t.Helper(); return mySQL.get(t) }

// PostgreSQL returns the shared PostgreSQL server.
func PostgreSQL(t testing.TB) *Server { t.Helper(); return postgres.get(t) }

// PostgreSQLNext returns the shared server of a newer PostgreSQL.
func PostgreSQLNext(t testing.TB) *Server { t.Helper(); return postgresNext.get(t) }

// SQLite returns a Server whose databases are files in WAL mode, with foreign keys enforced.
func SQLite(testing.TB) *Server { return sqlite }

// StartMariaDB starts a private MariaDB server with more arguments, such as "--log-bin".
func StartMariaDB(t testing.TB, args ...string) *Server {
	t.Helper()
	return mariaDB.startPrivate(t, args)
}

// StartMySQL starts a private MySQL server with more arguments.
func StartMySQL(t testing.TB, args ...string) *Server {
	t.Helper()
	return mySQL.startPrivate(t, args)
}

// StartPostgreSQL starts a private PostgreSQL server with more arguments, such as "-c", "wal_level=logical".
func StartPostgreSQL(t testing.TB, args ...string) *Server {
	t.Helper()
	return postgres.startPrivate(t, args)
}

// StartPostgreSQLNext starts a private server of a newer PostgreSQL with more arguments.
func StartPostgreSQLNext(t testing.TB, args ...string) *Server {
	t.Helper()
	return postgresNext.startPrivate(t, args)
}

// Each runs f as a subtest on the shared server of each database.
func Each(t *testing.T, f func(t *testing.T, s *Server)) {
	t.Helper()
	each(t, f, mariaDB, mySQL, postgres, postgresNext)
	t.Run(sqlite.Name, func(t *testing.T) { f(t, sqlite) })
}

// Both is [Each] for only MariaDB and PostgreSQL, one server of each family.
func Both(t *testing.T, f func(t *testing.T, s *Server)) {
	t.Helper()
	each(t, f, mariaDB, postgres)
}

func each(t *testing.T, f func(t *testing.T, s *Server), products ...*product) {
	t.Helper()
	for _, k := range products {
		if k.program.wanted() {
			t.Run(k.server.Name, func(t *testing.T) { f(t, k.get(t)) })
		}
	}
}
