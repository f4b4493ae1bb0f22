package testenv

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// Database is one database as seen by one account.
type Database struct {
	Name   string // for SQLite, the file's path
	DSN    string // for the plain and the caching driver alike
	Plain  string // the plain driver's name
	Cached string // the caching driver's name
	Family sql.Family
	Server *Server

	Addr, User, Password string // empty for SQLite
}

var lastName atomic.Int64

// newName returns an identifier that needs no quotes and holds no wildcard of GRANT.
func newName(prefix string) string { return fmt.Sprintf("%s%d", prefix, lastName.Add(1)) }

// database returns the named database as its administrator sees it.
func (s *Server) database(name string) *Database {
	d := Database{Name: name, Plain: s.Plain, Cached: s.Cached, Family: s.Family, Server: s}
	switch s.Family {
	case sql.MySQL:
		d.Addr, d.User = s.Addr, "root"
	case sql.PostgreSQL:
		d.Addr, d.User = s.Addr, "postgres"
	}
	return d.withDSN()
}

// admin returns a database that always exists.
func (s *Server) admin() *Database {
	if s.Family == sql.PostgreSQL {
		return s.database("postgres")
	}
	return s.database("")
}

func (d Database) withDSN() *Database {
	account := d.User
	if d.Password != "" {
		account += ":" + d.Password
	}
	switch d.Family {
	case sql.MySQL:
		d.DSN = fmt.Sprintf("%s@tcp(%s)/%s", account, d.Addr, d.Name)
	case sql.PostgreSQL:
		d.DSN = fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", account, d.Addr, d.Name)
	default:
		d.DSN = "file:" + (&url.URL{Path: d.Name}).EscapedPath() +
			"?_pragma=busy_timeout(10000)&_pragma=synchronous(off)&_pragma=journal_mode(wal)&_pragma=foreign_keys(1)"
	}
	return &d
}

// NewDatabase makes an empty database that lasts until the test ends.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	if s.Family == sql.SQLite {
		d := s.database(filepath.Join(t.TempDir(), "test.db"))
		d.Exec(t, "SELECT 1") // enters WAL mode, which connections that open together would race to do
		return d
	}
	d := s.database(newName("db"))
	s.admin().Exec(t, "CREATE DATABASE "+d.Name)
	if s.t == nil { // a private server may be down by then, and takes its files with it
		t.Cleanup(func() {
			if err := d.drop(); err != nil {
				t.Logf("dropping %s: %v", d.Name, err)
			}
		})
	}
	return d
}

// drop first ends the sessions that are still in the database, whose locks it would wait for.
func (d *Database) drop() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	db, err := dbsql.Open(d.Plain, d.Server.admin().DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	if d.Family == sql.PostgreSQL {
		_, err := db.ExecContext(ctx, "DROP DATABASE IF EXISTS "+d.Name+" WITH (FORCE)")
		return err
	}
	var sessions dbsql.NullString
	err = db.QueryRowContext(ctx, "SELECT GROUP_CONCAT(id) FROM information_schema.processlist WHERE db = ?", d.Name).Scan(&sessions)
	if err != nil {
		return err
	}
	for _, id := range strings.FieldsFunc(sessions.String, func(r rune) bool { return r == ',' }) {
		_, _ = db.ExecContext(ctx, "KILL "+id) // it may have left already
	}
	_, err = db.ExecContext(ctx, "DROP DATABASE IF EXISTS "+d.Name)
	return err
}

// Open returns a handle on the plain driver that is closed when the test ends.
func (d *Database) Open(t testing.TB) *dbsql.DB {
	t.Helper()
	return open(t, d.Plain, d.DSN)
}

// OpenCached is [Database.Open] for the caching driver, which the test must have imported.
func (d *Database) OpenCached(t testing.TB, params ...string) *dbsql.DB {
	t.Helper()
	return open(t, d.Cached, d.With(params...))
}

func open(t testing.TB, driver, dsn string) *dbsql.DB {
	t.Helper()
	db, err := dbsql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec runs statements in order on one new connection of the plain driver.
func (d *Database) Exec(t testing.TB, statements ...string) {
	t.Helper()
	db, err := dbsql.Open(d.Plain, d.DSN)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// With returns the DSN with more parameters, each written "name=value". It escapes nothing.
func (d *Database) With(params ...string) string {
	dsn := d.DSN
	for _, param := range params {
		if strings.Contains(dsn, "?") {
			dsn += "&" + param
		} else {
			dsn += "?" + param
		}
	}
	return dsn
}

// At returns the same database as reached through another address, such as a [Proxy]'s.
func (d *Database) At(addr string) *Database {
	moved := *d
	moved.Addr = addr
	return moved.withDSN()
}

// NewUser returns the same database under a new account that may only SELECT, INSERT, UPDATE and DELETE.
// On PostgreSQL that covers the schemas that exist now, with the tables made in them later and their sequences.
func (d *Database) NewUser(t testing.TB) *Database {
	t.Helper()
	u := *d
	u.User, u.Password = newName("app"), newName("secret")
	admin := d.Server.database(d.Name)
	switch d.Family {
	case sql.MySQL:
		admin.Exec(t,
			fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", u.User, u.Password),
			fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s.* TO %s", d.Name, u.User))
	case sql.PostgreSQL:
		admin.Exec(t, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", u.User, u.Password), strings.ReplaceAll(postgresGrants, "ACCOUNT", u.User))
	default:
		t.Skip("SQLite has no accounts")
	}
	return u.withDSN()
}

const postgresGrants = `DO $$
DECLARE s name;
BEGIN
	FOR s IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' LOOP
		EXECUTE format('GRANT USAGE ON SCHEMA %I TO ACCOUNT', s);
		EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %I TO ACCOUNT', s);
		EXECUTE format('GRANT USAGE ON ALL SEQUENCES IN SCHEMA %I TO ACCOUNT', s);
	END LOOP;
	ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO ACCOUNT;
	ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO ACCOUNT;
END $$`

// Rebind rewrites each ? in a query as $1, $2 and so on where the database wants that, even inside quotes.
func (d *Database) Rebind(query string) string {
	for n := 1; d.Family == sql.PostgreSQL && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", fmt.Sprintf("$%d", n), 1)
	}
	return query
}
