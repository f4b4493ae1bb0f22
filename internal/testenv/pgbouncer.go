package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

const pgBouncerSettings = `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
server_round_robin = 1
server_login_retry = 0.1
`

// BehindPgBouncer returns the same PostgreSQL database as reached through a private PgBouncer in transaction
// mode, which takes turns among its server connections. The DSN has pgx prepare no named statements.
func (d *Database) BehindPgBouncer(t testing.TB) *Database {
	t.Helper()
	bouncer := Start(t, "pgbouncer", func(dir, port string) []string {
		if err := errors.Join(
			os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", d.User, d.Password), 0o600),
			os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, pgBouncerSettings, d.Server.Port, port), 0o600),
		); err != nil {
			t.Fatal(err)
		}
		return []string{"pgbouncer.ini"}
	})
	pooled := d.At(bouncer.Addr)
	pooled.DSN = pooled.With("default_query_exec_mode=exec")
	return pooled
}
