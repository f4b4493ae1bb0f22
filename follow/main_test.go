package follow_test

import (
	"bufio"
	"context"
	dbsql "database/sql"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/follow"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

// jobVariable makes the test binary a follower process. It holds a driver's name and a DSN.
const jobVariable = "CACHEDSQL_TEST_FOLLOW"

func TestMain(m *testing.M) {
	if driver, dsn, ok := strings.Cut(os.Getenv(jobVariable), " "); ok {
		go func() {
			_, _ = os.Stdin.Read([]byte{0}) // It ends with the test.
			os.Exit(0)
		}()
		fmt.Println(follow.Run(context.Background(), driver, dsn, follow.Options{Following: func() { fmt.Println("following") }}))
		return
	}
	// The tests mostly wait, and the four servers of TestFollower should not queue for two cores.
	testenv.Must(0, flag.Set("test.parallel", "8"))
	testenv.Main(m)
}

var (
	mariaDBArgs  = []string{"--log-bin=log", "--binlog-format=ROW", "--server-id=1"}
	mysqlArgs    = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}
	postgresArgs = []string{"-c", "wal_level=logical", "-c", "wal_sender_timeout=0"}
)

// products start private servers, since DDL anywhere on a MySQL server invalidates what its followers report to.
var products = []struct {
	name  string
	start func(testing.TB) *testenv.Server
}{
	{"mariadb", func(t testing.TB) *testenv.Server { return testenv.StartMariaDB(t, mariaDBArgs...) }},
	{"mysql", func(t testing.TB) *testenv.Server { return testenv.StartMySQL(t, mysqlArgs...) }},
	{"postgres", func(t testing.TB) *testenv.Server { return testenv.StartPostgreSQL(t, postgresArgs...) }},
	{"postgres-next", func(t testing.TB) *testenv.Server { return testenv.StartPostgreSQLNext(t, postgresArgs...) }},
}

// A fixture is a database with an application that only reads, and only a follower to tell it of writes.
type fixture struct {
	testing.TB
	*testenv.Database
	plain, cached *dbsql.DB
	// params are the cache's, and account is the follower's, with no more rights than the manual asks for.
	params  []string
	account *testenv.Database
	log     testenv.Log
}

func newFixture(t testing.TB, server *testenv.Server, schema ...string) *fixture {
	t.Helper()
	s := &fixture{TB: t, Database: server.NewDatabase(t)}
	s.params = testenv.OnRedis(t, "cache_ttl=10m", "cache_no_polling=true")
	s.Exec(t, schema...)
	s.account = s.NewUser(t)
	if s.postgres() {
		s.Exec(t, "DROP OWNED BY "+s.account.User, "ALTER ROLE "+s.account.User+" REPLICATION", "CREATE PUBLICATION cachedsql FOR ALL TABLES")
	} else {
		s.Exec(t, "REVOKE INSERT, UPDATE, DELETE ON "+s.Database.Name+".* FROM "+s.account.User,
			"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+s.account.User)
	}
	s.plain, s.cached = s.Open(t), s.OpenCached(t, s.params...)
	t.Cleanup(func() {
		if log := s.log.String(); strings.Contains(log, s.account.Password) {
			t.Errorf("the log has the password:\n%s", log)
		} else if t.Failed() {
			t.Log(log)
		}
	})
	return s
}

func (s *fixture) postgres() bool { return s.Family == sql.PostgreSQL }

func (s *fixture) options() follow.Options {
	return follow.Options{Cache: cachedsql.Options{Logger: s.log.Logger()}}
}

// follow starts a follower, and returns once it is following.
func (s *fixture) follow() (stop func()) {
	s.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	following, done, opts := make(chan struct{}), make(chan error, 1), s.options()
	opts.Following = sync.OnceFunc(func() { close(following) })
	go func() { done <- follow.Run(ctx, s.Cached, s.account.With(s.params...), opts) }()
	select {
	case <-following:
	case err := <-done:
		s.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			s.Errorf("Run: %v", err)
		}
	})
	s.Cleanup(stop)
	return stop
}

// spawn is follow in a process of its own.
func (s *fixture) spawn() (process *os.Process, kill func()) {
	s.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), jobVariable+"="+s.Cached+" "+s.account.With(s.params...))
	cmd.Stderr = &s.log
	_, err := cmd.StdinPipe()
	s.check(err)
	out, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})
	s.Cleanup(kill)
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "following\n" {
		s.Fatalf("the follower said %q", line)
	}
	return cmd.Process, kill
}

func (s *fixture) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// write runs statements on one connection of the plain driver.
func (s *fixture) write(statements ...string) {
	s.Helper()
	s.Exec(s.TB, statements...)
}

func (s *fixture) read(db *dbsql.DB, query string) string {
	s.Helper()
	rows, err := db.Query(query)
	if err != nil {
		return err.Error()
	}
	defer rows.Close()
	names, _ := rows.Columns()
	var all strings.Builder
	for rows.Next() {
		cells := make([]any, len(names))
		for i := range cells {
			cells[i] = new(dbsql.NullString)
		}
		s.check(rows.Scan(cells...))
		for _, cell := range cells {
			fmt.Fprint(&all, *cell.(*dbsql.NullString))
		}
	}
	s.check(rows.Err())
	return all.String()
}

// readCached reads through the cache, and reports whether that was a hit.
func (s *fixture) readCached(query string) (result string, hit bool) {
	s.Helper()
	hit = cachetest.Hit(s.cached, func() { result = s.read(s.cached, query) })
	return result, hit
}

// settled waits until each query is a hit with the database's answer.
func (s *fixture) settled(queries ...string) {
	s.Helper()
	for _, query := range queries {
		want := s.read(s.plain, query)
		s.eventually(query+" is a hit with "+want, func() bool {
			got, hit := s.readCached(query)
			return hit && got == want
		})
	}
}

// expectInvalidated checks that the statements change the cached answer to each query.
func (s *fixture) expectInvalidated(queries []string, statements ...string) {
	s.Helper()
	s.settled(queries...)
	var old []string
	for _, query := range queries {
		old = append(old, s.read(s.plain, query))
	}
	s.write(statements...)
	for i, query := range queries {
		if s.read(s.plain, query) == old[i] {
			s.Fatalf("%q does not change %s", statements, query)
		}
	}
	s.settled(queries...)
}

// expectStillCached checks that an action leaves the entries of the queries alone. A late record of an earlier write, or a
// slow Redis, can cost a hit, so the action is repeated with a new number until it costs none.
func (s *fixture) expectStillCached(queries []string, action func(round int)) {
	s.Helper()
	round := 0
	s.eventually(fmt.Sprintf("%q stay cached", queries), func() bool {
		s.settled(queries...)
		round++
		action(round)
		for _, query := range queries {
			if got, hit := s.readCached(query); !hit || got != s.read(s.plain, query) {
				return false
			}
		}
		return true
	})
}

func (s *fixture) eventually(what string, met func() bool) {
	s.Helper()
	testenv.Within(30*time.Second)(s.TB, what, met)
}

func (s *fixture) logs(text string) {
	s.Helper()
	s.eventually("the log says "+text, func() bool { return strings.Contains(s.log.String(), text) })
}
