package cachedmysql

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestDatabaseIsTheSameForEveryAccountAndSetting(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		root := connect(t, db.DSN)
		want := testenv.Must(root.Session(t.Context())).Database
		if warnings := testenv.Must(root.Query(t.Context(), "SHOW WARNINGS")); warnings != nil {
			t.Errorf("left behind: %q", warnings)
		}
		user := db.NewUser(t)
		for _, setting := range hostileSettings(db) {
			l := connect(t, user.With(setting))
			first, err := l.Session(t.Context())
			if err != nil {
				t.Errorf("%s: %v", setting, err)
				continue
			}
			if first.Database != want || first.Unsafe != "" || first.Env.Home != db.Name {
				t.Errorf("%s: got %+v, want database %s", setting, first, want)
			}
			if second := testenv.Must(l.Session(t.Context())); !reflect.DeepEqual(first, second) {
				t.Errorf("%s: %+v, then %+v", setting, first, second)
			}
		}
		if testenv.Must(connect(t, db.Server.NewDatabase(t).DSN).Session(t.Context())).Database == want {
			t.Error("two databases have one identity")
		}
	})
}

func TestDatabaseDoesNotFlickerAsSecondsPass(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		conn := dial(t, db.DSN)
		want := testenv.Must(attach(conn).Session(t.Context())).Database
		for start := time.Now(); time.Since(start) < 1100*time.Millisecond; {
			if got := testenv.Must(attach(conn).Session(t.Context())).Database; got != want {
				t.Fatalf("%s, then %s", want, got)
			}
		}
	})
}

func TestARestartChangesDatabaseAndAReplicaIsUnsafe(t *testing.T) {
	server := testenv.StartMariaDB(t, "--server-id=77")
	db := server.NewDatabase(t)
	user := db.NewUser(t)
	l := connect(t, db.DSN)
	before := testenv.Must(l.Session(t.Context()))
	for l.value(t, "(SELECT VARIABLE_VALUE FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'UPTIME')") == "0" { // start times are whole seconds
		run(t, l, "DO SLEEP(0.05)")
	}
	server.Restart()
	if after := testenv.Must(connect(t, db.DSN).Session(t.Context())); after.Database == before.Database || after.Key != before.Key {
		t.Errorf("%+v, then %+v", before, after)
	}

	l = connect(t, user.DSN)
	db.Exec(t, "SET GLOBAL read_only = 1")
	if got := testenv.Must(l.Session(t.Context())); !got.Replica || before.Replica {
		t.Errorf("read_only: %+v", got)
	}
	// The source accepts the connection and never answers, so the replica's threads keep running.
	source := testenv.NewProxy(t, server.Addr)
	source.Blackhole()
	host, port, _ := strings.Cut(source.Addr, ":")
	db.Exec(t, "SET GLOBAL read_only = 0", "CHANGE MASTER TO MASTER_HOST = '"+host+"', MASTER_PORT = "+port, "START SLAVE")
	if got := testenv.Must(connect(t, user.DSN).Session(t.Context())).Unsafe; got != "writable replica" {
		t.Errorf("replica threads: Unsafe is %q", got)
	}
}

func TestSettingsThatChangeResultsChangeTheKey(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		user := db.NewUser(t)
		role := user.User + "_role"
		db.Exec(t, "CREATE ROLE "+role, "GRANT "+role+" TO "+user.User)
		l := connect(t, user.DSN)
		seen := map[string]bool{testenv.Must(connect(t, db.DSN).Session(t.Context())).Key: true}
		for _, statement := range []string{
			"DO 1", "SET ROLE " + role, "USE information_schema", "SET time_zone = '+01:00'", "SET sql_mode = ''",
			"SET NAMES latin1", "SET collation_connection = latin1_bin", "SET character_set_results = NULL",
			"SET lc_time_names = de_DE", "SET div_precision_increment = 9", "SET group_concat_max_len = 5",
			"SET sql_select_limit = 1", "SET max_sort_length = 99", "SET default_week_format = 3", "SET max_join_size = 9",
			"SET sql_big_selects = 1", "SET timestamp = 1000", "SET max_sp_recursion_depth = 3",
			"SET /*M! max_recursive_iterations */ /*!80000 cte_max_recursion_depth */ = 3",
			"SET /*M! old_mode = 'ZERO_DATE_TIME_CAST' */ /*!80000 block_encryption_mode = 'aes-256-ecb' */",
			"SET optimizer_switch = 'index_merge=off'", "SET max_seeks_for_key = 1", "SET max_seeks_for_key = 2",
			"SET optimizer_search_depth = 1", "SET innodb_ft_enable_stopword = 0", "SET myisam_stats_method = nulls_equal",
			"SET sql_safe_updates = 1", "SET sql_buffer_result = 1", "SET collation_database = latin1_bin",
			"SET optimizer_switch = 'derived_merge=off'", "SET character_set_client = ascii",
		} {
			run(t, l, statement)
			key := testenv.Must(l.Session(t.Context())).Key
			if seen[key] {
				t.Errorf("%s left the key as it was", statement)
			}
			seen[key] = true
		}
	})
}

func TestSessionsFromBeforeAndAfterASetGlobalHaveDifferentKeys(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		old := connect(t, db.DSN)
		before := testenv.Must(old.Session(t.Context())).Key
		db.Exec(t, "SET GLOBAL max_seeks_for_key = 1000000")
		defer db.Exec(t, "SET GLOBAL max_seeks_for_key = DEFAULT")
		if testenv.Must(connect(t, db.DSN).Session(t.Context())).Key == before {
			t.Error("a new session has the key of one with the earlier value")
		}
		if got := testenv.Must(old.Session(t.Context())).Key; got != before {
			t.Errorf("the old session's key went from %s to %s", before, got)
		}
	})
}

func TestEqualSessionsHaveEqualKeys(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)")
		user := db.NewUser(t)
		want := testenv.Must(connect(t, user.With("max_seeks_for_key=7")).Session(t.Context())).Key
		l := connect(t, user.DSN)
		for _, statement := range []string{
			"SET max_seeks_for_key = 7", "INSERT INTO t VALUES ()", "DO RAND(), 1 / 0", "SET @a = 1",
			"SET wait_timeout = 999, innodb_lock_wait_timeout = 3", "SET /*M! max_statement_time */ /*!80000 max_execution_time */ = 9000",
			"SET optimizer_search_depth = 1, optimizer_search_depth = DEFAULT", "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
			"SET autocommit = 0", "INSERT INTO t VALUES ()",
		} {
			run(t, l, statement)
			if got := testenv.Must(l.Session(t.Context())).Key; got != want {
				t.Errorf("after %s the key is %s, want %s", statement, got, want)
			}
		}
	})
}

func TestSessionReportsModes(t *testing.T) {
	type check = func(*dialect.Session) bool
	unsafe := func(s *dialect.Session) bool { return s.Unsafe != "" }
	foreign := func(s *dialect.Session) bool { return s.Syntax.Foreign }
	manual := func(s *dialect.Session) bool { return s.ManualCommit }
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		cases := map[string]check{
			"SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED": unsafe,
			"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED":   func(s *dialect.Session) bool { return s.ReadCommitted },
			"SET sql_auto_is_null = 1":                                 unsafe,
			"SET autocommit = 0":                                       manual,
			"SET completion_type = 1":                                  manual,
			"SET NAMES sjis":                                           foreign,
			"SET sql_mode = ANSI":                                      func(s *dialect.Session) bool { return s.Syntax.ANSIQuotes },
			"SET sql_mode = NO_BACKSLASH_ESCAPES":                      func(s *dialect.Session) bool { return !s.Syntax.BackslashEscapes },
			"USE mysql": func(s *dialect.Session) bool {
				return s.Env.Home == db.Name && s.Env.Path[0] == "mysql" && s.Env.RoutinePath[1] == "mysql"
			},
		}
		if isMariaDB(db) {
			cases["SET sql_mode = ORACLE"] = foreign
			cases["SET system_versioning_asof = '2020-01-01'"] = unsafe
		}
		for statement, holds := range cases {
			l := connect(t, db.DSN)
			before := testenv.Must(l.Session(t.Context()))
			run(t, l, statement)
			if after := testenv.Must(l.Session(t.Context())); holds(before) || !holds(after) || after.Database != before.Database {
				t.Errorf("%s: %+v, then %+v", statement, before, after)
			}
		}
		if s := testenv.Must(connect(t, strings.TrimSuffix(db.DSN, db.Name)).Session(t.Context())); !unsafe(s) {
			t.Errorf("no database: %+v", s)
		}
	})
}

func TestProbesLeaveTransactionsAlone(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE t (id INT)", "CREATE TABLE u (id INT)")
		probe := func(l *link) {
			testenv.Must(l.Session(t.Context()))
			testenv.Must(l.Session(t.Context()))
			testenv.Must(l.Temporary(t.Context(), catalog.Name{Schema: db.Name, Name: "t"}))
			l.TxStatus(t.Context())
			l.QueryTxStatus(t.Context())
		}

		l := connect(t, db.DSN)
		run(t, l, "SET TRANSACTION READ ONLY")
		probe(l)
		if l.exec(t.Context(), "INSERT INTO t VALUES (1)") == nil {
			t.Error("the pending SET TRANSACTION was used up")
		}

		l = connect(t, db.With("autocommit=0"))
		probe(l)
		run(t, l, "SET TRANSACTION READ WRITE") // refused inside a transaction
		db.Exec(t, "SET lock_wait_timeout = 5", "TRUNCATE t", "INSERT INTO t VALUES (1)")
		if rows := testenv.Must(l.Query(t.Context(), "SELECT id FROM t")); len(rows) != 1 {
			t.Error("a snapshot was taken")
		}
		run(t, l, "LOCK TABLES u READ")
		probe(l)
	})
}

func BenchmarkSession(b *testing.B) {
	for name, server := range servers {
		b.Run(name, func(b *testing.B) {
			l := connect(b, server(b).NewDatabase(b).NewUser(b).DSN)
			b.Run("first", func(b *testing.B) {
				for b.Loop() {
					testenv.Must(attach(l.Dialled).Session(b.Context()))
				}
			})
			b.Run("later", func(b *testing.B) {
				for b.Loop() {
					testenv.Must(l.Session(b.Context()))
				}
			})
		})
	}
}
