package follow_test

import (
	"context"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/follow"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// start returns the error that Run ends with, or nil if it gets as far as following.
func start(t testing.TB, driver, dsn string) error {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	return follow.Run(ctx, driver, dsn, follow.Options{Following: cancel})
}

func startAs(t testing.TB, d *testenv.Database) error {
	return start(t, d.Cached, d.With(testenv.OnRedis(t)...))
}

func wantError(t testing.TB, err error, secret string, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("the error has the password: %v", err)
	}
}

// applyFix checks that the follower asks for the statements, and runs them.
func applyFix(t testing.TB, admin, account *testenv.Database, statements ...string) {
	t.Helper()
	wantError(t, startAs(t, account), account.Password, statements...)
	admin.Exec(t, statements...)
}

func TestRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	d := testenv.PostgreSQL(t).NewDatabase(t).NewUser(t)
	wantError(t, start(t, "cachedsqlite", d.DSN), d.Password, "cachedmysql or cachedpgx")
	wantError(t, start(t, d.Cached, d.DSN), d.Password, "cache_redis")
	wantError(t, start(t, d.Cached, d.With("cache_redis="+testenv.Redis(t).URL, "sslmode=odd", "port=x")), d.Password, "port")

	guarded := testenv.StartRedis(t, "--requirepass", "right")
	wantError(t, start(t, d.Cached, d.With("cache_redis=redis://:mistaken@"+guarded.Addr)), "mistaken", "cannot use the log in Redis")
}

func TestNamesMissingServerSettings(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server func(testing.TB) *testenv.Server
		want   []string
	}{
		"mariadb":  {testenv.MariaDB, []string{"log_bin is off", "SET GLOBAL binlog_format = 'ROW'"}},
		"mysql":    {testenv.MySQL, []string{"gtid_mode=ON and enforce_gtid_consistency=ON"}},
		"postgres": {testenv.PostgreSQL, []string{"ALTER SYSTEM SET wal_level = logical", " REPLICATION", "CREATE PUBLICATION"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := c.server(t).NewDatabase(t).NewUser(t)
			wantError(t, startAs(t, d), d.Password, c.want...)
		})
	}
}

func missingBinlogGrantsAreNamed(s *fixture) {
	t, d := s.TB, s.Database
	u := d.NewUser(t)
	to := " TO `" + u.User + "`@`%`"
	d.Exec(t, "REVOKE SELECT ON "+d.Name+".* FROM "+u.User)
	applyFix(t, d, u, "GRANT SELECT ON `"+d.Name+"`.*"+to, "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.*"+to)
	d.Exec(t, "REVOKE REPLICATION SLAVE ON *.* FROM "+u.User)
	applyFix(t, d, u, "GRANT REPLICATION SLAVE ON *.*"+to)
	s.check(startAs(t, u))
}

func TestNamesABinlogFilter(t *testing.T) {
	t.Parallel()
	d := testenv.StartMariaDB(t, append([]string{"--binlog-do-db=other"}, mariaDBArgs...)...).NewDatabase(t)
	wantError(t, startAs(t, d), "secret", "add binlog_do_db="+d.Name)
}

func TestNamesWhatPostgreSQLLacks(t *testing.T) {
	t.Parallel()
	d := testenv.StartPostgreSQL(t, append([]string{"-c", "max_replication_slots=1"}, postgresArgs...)...).NewDatabase(t)
	d.Exec(t, "CREATE TABLE keyed (id INT PRIMARY KEY)", `CREATE TABLE "Heap" (n INT)`, `INSERT INTO "Heap" VALUES (1)`)
	u := d.NewUser(t)
	applyFix(t, d, u, "ALTER ROLE "+u.User+" REPLICATION", `ALTER TABLE public."Heap" REPLICA IDENTITY FULL`, "CREATE PUBLICATION cachedsql FOR ALL TABLES")
	d.Exec(t, `UPDATE "Heap" SET n = 2`, "DROP PUBLICATION cachedsql", "CREATE PUBLICATION cachedsql FOR TABLE keyed WHERE (id > 0) WITH (publish = insert)")
	applyFix(t, d, u, "ALTER PUBLICATION cachedsql SET (publish = 'insert, update, delete, truncate')",
		"ALTER PUBLICATION cachedsql DROP TABLE public.keyed", "ALTER PUBLICATION cachedsql ADD TABLE public.keyed")

	d.Exec(t, "SELECT pg_create_physical_replication_slot('taken')")
	wantError(t, startAs(t, u), u.Password, "max_replication_slots")
	d.Exec(t, "SELECT pg_drop_replication_slot('taken')")
	if err := startAs(t, u); err != nil {
		t.Error(err)
	}

	d.Exec(t, "ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'")
	d.Server.Restart()
	wantError(t, startAs(t, u), u.Password, "synchronous_standby_names")
}
