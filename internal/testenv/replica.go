package testenv

import (
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// Pair is a private primary and a read-only replica of it.
type Pair struct{ Primary, Replica *Server }

// StartMariaDBPair starts two MariaDB servers that replicate by GTID.
func StartMariaDBPair(t testing.TB) *Pair {
	t.Helper()
	p := &Pair{StartMariaDB(t, "--log-bin", "--server-id=1"), StartMariaDB(t, "--log-bin", "--server-id=2", "--read-only")}
	p.Replica.admin().Exec(t, "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_USE_GTID = slave_pos, "+
		"MASTER_PORT = "+p.Primary.Port, "START REPLICA")
	return p
}

// StartMySQLPair starts two MySQL servers that replicate by GTID.
func StartMySQLPair(t testing.TB) *Pair {
	t.Helper()
	const mode, consistency = "--gtid-mode=ON", "--enforce-gtid-consistency"
	p := &Pair{StartMySQL(t, mode, consistency, "--server-id=1"), StartMySQL(t, mode, consistency, "--server-id=2", "--read-only")}
	p.Replica.admin().Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', "+
		"SOURCE_AUTO_POSITION = 1, SOURCE_PORT = "+p.Primary.Port, "START REPLICA")
	return p
}

// StartPostgreSQLPair starts a PostgreSQL server and a streaming standby.
func StartPostgreSQLPair(t testing.TB) *Pair {
	t.Helper()
	primary, standby := StartPostgreSQL(t), postgres.server
	p := &Process{path: primary.path, quit: postgres.quit, ready: standby.ping}
	standby.Process = p
	err := p.start(func() []string {
		return []string{
			toolPath(p.path, "pg_basebackup"), "-D", "data", "-h", "127.0.0.1", "-p", primary.Port, "-U", "postgres",
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync",
		}
	}, func() []string { return postgres.args(p) })
	return &Pair{primary, private(t, &standby, err)}
}

// OnReplica returns one of the primary's databases as the same account sees it on the replica.
func (p *Pair) OnReplica(d *Database) *Database {
	moved := d.At(p.Replica.Addr)
	moved.Server = p.Replica
	return moved
}

func (p *Pair) pick(mysql, postgres string) string {
	if p.Primary.Family == sql.MySQL {
		return mysql
	}
	return postgres
}

// Pause returns once the replica has stopped replaying.
func (p *Pair) Pause(t testing.TB) {
	t.Helper()
	p.Replica.admin().Exec(t, p.pick("STOP REPLICA SQL_THREAD", "SELECT pg_wal_replay_pause()"))
	p.await(t, p.pick("SELECT TRUE", "SELECT pg_get_wal_replay_pause_state() = 'paused'"))
}

// Resume lets the replica go on, and returns once it has all that the primary has committed.
func (p *Pair) Resume(t testing.TB) {
	t.Helper()
	p.Replica.admin().Exec(t, p.pick("START REPLICA SQL_THREAD", "SELECT pg_wal_replay_resume()"))
	position, reached := "SELECT pg_current_wal_flush_lsn()::text", "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn"
	switch p.Primary.Name {
	case mariaDB.server.Name:
		position, reached = "SELECT @@gtid_binlog_pos", "SELECT MASTER_GTID_WAIT(?, 1) = 0"
	case mySQL.server.Name:
		position, reached = "SELECT @@gtid_executed", "SELECT GTID_SUBSET(?, @@gtid_executed)"
	}
	var at string
	if err := p.Primary.admin().Open(t).QueryRow(position).Scan(&at); err != nil {
		t.Fatal(err)
	}
	p.await(t, reached, at)
}

// Promote makes the replica a primary, and leaves the old one running.
func (p *Pair) Promote(t testing.TB) {
	t.Helper()
	p.Replica.admin().Exec(t, p.pick("STOP REPLICA", "SELECT pg_promote()"), p.pick("SET GLOBAL read_only = 0", "SELECT 1"))
}

func (p *Pair) await(t testing.TB, condition string, args ...any) {
	t.Helper()
	db := p.Replica.admin().Open(t)
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(5 * time.Millisecond) {
		var met bool
		err := db.QueryRow(condition, args...).Scan(&met)
		if met {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("%s %v: %v\n%s", condition, args, err, p.Replica.Log())
		}
	}
}
