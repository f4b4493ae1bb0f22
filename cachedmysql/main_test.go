package cachedmysql

import (
	"context"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var servers = map[string]func(testing.TB) *testenv.Server{"mariadb": testenv.MariaDB, "mysql": testenv.MySQL}

// eachServer runs f on a new database of MariaDB and of MySQL.
func eachServer(t *testing.T, f func(t *testing.T, db *testenv.Database)) {
	for name, server := range servers {
		t.Run(name, func(t *testing.T) { f(t, server(t).NewDatabase(t)) })
	}
}

func isMariaDB(db *testenv.Database) bool { return db.Server.Name == "mariadb" }

func dial(t testing.TB, dsn string) driver.Conn {
	t.Helper()
	connector, _, err := mysqlDialect{}.Connector(dsn)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := connector.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func attach(conn driver.Conn) *link {
	l, _ := mysqlDialect{}.Link(conn, dialect.Settings{}).(*link)
	return l
}

func connect(t testing.TB, dsn string) *link { return attach(dial(t, dsn)) }

// opaque is a wrapping driver that gives no way to the connection beneath.
type opaque struct {
	driver.Conn
	driver.QueryerContext
}

func hide(conn driver.Conn) driver.Conn {
	queryer, _ := conn.(driver.QueryerContext)
	return opaque{conn, queryer}
}

func (l *link) exec(ctx context.Context, statement string) error {
	_, err := l.Query(ctx, statement)
	return err
}

// value evaluates an expression, whatever the session's limits and character sets.
func (l *link) value(t testing.TB, expression string) string {
	t.Helper()
	return testenv.Must(l.Query(t.Context(), "SELECT CAST(CONVERT("+expression+" USING utf8mb4) AS BINARY) LIMIT 1"))[0][0]
}

func run(t testing.TB, l *link, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if err := l.exec(t.Context(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

func describe(t testing.TB, l *link, schema, name string) *catalog.Relation {
	t.Helper()
	found, err := l.Relations(t.Context(), []catalog.Name{{Schema: schema, Name: name}})
	if err != nil || len(found) != 1 {
		t.Fatalf("describing %s: %d relations, %v", name, len(found), err)
	}
	return found[0]
}

// account returns the database under a new account with only the grants given, in which DB is its name.
func account(t *testing.T, db *testenv.Database, grants ...string) *testenv.Database {
	t.Helper()
	user := db.NewUser(t)
	db.Exec(t, "REVOKE ALL PRIVILEGES, GRANT OPTION FROM "+user.User)
	for _, grant := range grants {
		db.Exec(t, "GRANT "+strings.ReplaceAll(grant, "DB", db.Name)+" TO "+user.User)
	}
	return user
}

// hostileSettings are DSN parameters that each break some careless query.
func hostileSettings(db *testenv.Database) []string {
	settings := []string{
		"parseTime=true&columnsWithAlias=true&tinyInt1IsBool=true&interpolateParams=true&multiStatements=true",
		"sql_mode='ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH,TRADITIONAL'",
		"autocommit=0", "sql_select_limit=0", "max_join_size=1", "sql_safe_updates=1", "sql_quote_show_create=0",
		"charset=latin1", "charset=binary", "charset=gbk", "character_set_results=utf16", "character_set_results=NULL",
		"character_set_connection=utf32", "timestamp=1000", "timestamp=2100000000", "time_zone='-08:00'",
	}
	if isMariaDB(db) {
		settings = append(settings, "sql_mode='ORACLE,EMPTY_STRING_IS_NULL'", "sql_mode='MSSQL'", "old_mode=''")
	}
	return settings
}
