package cachedmysql

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestHitsFollowWritesThroughTheCatalog(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE log (note TEXT)", "CREATE TABLE other (id INT)",
			"CREATE TABLE child (p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
			"INSERT INTO parent VALUES (1), (2)", "INSERT INTO child VALUES (1), (2)",
			`CREATE TRIGGER tr AFTER DELETE ON parent FOR EACH ROW BEGIN DO '\''; INSERT INTO log VALUES ('\''); END`,
			"CREATE VIEW notes AS SELECT COUNT(*) AS n FROM log")
		connector := testenv.Must(Wrap(testenv.Must(mysql.MySQLDriver{}.OpenConnector(db.DSN)), cachedsql.Options{}))
		handle := sql.OpenDB(connector)
		defer handle.Close()

		check := func(query string, want int, wantHit bool) {
			t.Helper()
			before, got := connector.Cache().Stats().Hits, -1
			err := handle.QueryRowContext(t.Context(), query).Scan(&got)
			if hit := connector.Cache().Stats().Hits > before; err != nil || got != want || hit != wantHit {
				t.Errorf("%s: got %d, hit %v, %v; want %d, hit %v", query, got, hit, err, want, wantHit)
			}
		}
		for _, hit := range []bool{false, true} {
			check("SELECT COUNT(*) FROM child", 2, hit)
			check("SELECT n FROM notes", 0, hit)
			check("SELECT COUNT(*) FROM other", 0, hit)
			check("SELECT COUNT(*) + FLOOR(RAND()) FROM other", 0, false)
		}
		testenv.Must(handle.ExecContext(t.Context(), "DELETE FROM parent WHERE id = ?", 1))
		check("SELECT COUNT(*) FROM child", 1, false)
		check("SELECT n FROM notes", 1, false)
		check("SELECT COUNT(*) FROM other", 0, true)
	})
}

func TestTheRegisteredDriverCachesForALeastPrivilegeAccount(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 0)")
		handle := db.NewUser(t).OpenCached(t, "cache_ttl=1h", "parseTime=true")
		for want := range 2 {
			for range 2 {
				var got int
				if err := handle.QueryRowContext(t.Context(), "SELECT n FROM t WHERE id = ?", 1).Scan(&got); err != nil || got != want {
					t.Errorf("got %d, %v; want %d", got, err, want)
				}
			}
			testenv.Must(handle.ExecContext(t.Context(), "UPDATE t SET n = n + 1"))
		}
		if cache, _ := cachedsql.From(handle); cache.Stats().Hits != 2 {
			t.Errorf("got %+v, want two hits", cache.Stats())
		}
	})
}

func TestADelayedInsertKeepsItsTableUncached(t *testing.T) {
	db := testenv.MariaDB(t).NewDatabase(t)
	db.Exec(t, "CREATE TABLE visit (id INT) ENGINE = MyISAM")
	handle, plain := db.OpenCached(t), db.Open(t)
	count := func(db *sql.DB) (n int) {
		if err := db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM visit").Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	cache, _ := cachedsql.From(handle)
	await := func(what string, done func() bool) {
		for deadline := time.Now().Add(10 * time.Second); !done(); {
			if time.Now().After(deadline) {
				t.Fatalf("no %s: %+v", what, cache.Stats())
			}
		}
	}
	await("hit", func() bool { return count(handle) == 0 && cache.Stats().Hits > 0 })

	testenv.Must(handle.ExecContext(t.Context(), "INSERT DELAYED INTO visit VALUES (1)"))
	hits := cache.Stats().Hits
	await("row", func() bool { return count(plain) == 1 })
	// The cache cannot tell when the row has landed.
	for range 5 {
		if n := count(handle); n != 1 || cache.Stats().Hits != hits {
			t.Fatalf("got %d rows, and %+v", n, cache.Stats())
		}
	}
}

func TestACascadeThroughAHiddenDatabaseIsNotMissed(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		hidden := db.Server.NewDatabase(t)
		child := func(name, parent, rule string) []string {
			return []string{
				"CREATE TABLE " + name + " (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES " + parent + " (id) ON DELETE " + rule + ")",
				"INSERT INTO " + name + " SELECT id FROM " + parent,
			}
		}
		db.Exec(t, slices.Concat([]string{"CREATE TABLE top (id INT PRIMARY KEY)", "INSERT INTO top VALUES (1), (2)"},
			child(hidden.Name+".middle", db.Name+".top", "CASCADE"), child("low", hidden.Name+".middle", "CASCADE"),
			child("lowest", "low", "CASCADE"), child("near", "top", "CASCADE"),
			child("held", hidden.Name+".middle", "RESTRICT"), []string{"DELETE FROM held WHERE id = 1"})...)
		t.Cleanup(func() { db.Exec(t, "DROP TABLE lowest, low, held, "+hidden.Name+".middle") })

		handle := account(t, db, "SELECT, DELETE, TRIGGER ON DB.*").OpenCached(t)
		cache, _ := cachedsql.From(handle)
		check := func(table string, want int, wantHit bool) {
			t.Helper()
			before := cache.Stats().Hits
			for range 3 {
				var got int
				if err := handle.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+table).Scan(&got); err != nil || got != want {
					t.Errorf("%s: got %d, %v; want %d", table, got, err, want)
				}
			}
			if hit := cache.Stats().Hits > before; hit != wantHit {
				t.Errorf("%s: hit is %t", table, hit)
			}
		}
		for want := 2; want > 0; want-- {
			check("low", want, false)
			check("lowest", want, false)
			check("near", want, true)
			check("held", 1, true)
			testenv.Must(handle.ExecContext(t.Context(), "DELETE FROM top WHERE id = 1"))
		}

		// Nor can an account be sure of a table in the database at the far end, or below one that it cannot see.
		for table, user := range map[string]*testenv.Database{
			"middle": hidden.NewUser(t), "lowest": account(t, db, "SELECT ON DB.lowest"), "low": account(t, db, "SELECT ON DB.low"),
		} {
			if got := describe(t, connect(t, user.DSN), user.Name, table).Bypass; got != bypass.ForeignCascade {
				t.Errorf("%s: Bypass is %q", table, got)
			}
		}
	})
}

func TestAServerWithAnotherClockIsNoticed(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		if !testenv.Must(connect(t, db.With(fmt.Sprint("timestamp=", time.Now().Unix()+60))).Session(t.Context())).Env.ClockSkewed {
			t.Error("a minute goes unnoticed")
		}
		if testenv.Must(connect(t, db.DSN).Session(t.Context())).Env.ClockSkewed {
			t.Error("the same clock differs")
		}
	})
}

// readTwice checks the query's one value twice, and reports whether the second answer came from the cache.
func readTwice(t *testing.T, handle *sql.DB, query, want string) (hit bool) {
	t.Helper()
	cache, _ := cachedsql.From(handle)
	for range 2 {
		before := cache.Stats().Hits
		var got sql.NullString
		if err := handle.QueryRowContext(t.Context(), query).Scan(&got); err != nil || got.String != want {
			t.Fatalf("%s: got %q, %v; want %q", query, got.String, err, want)
		}
		hit = cache.Stats().Hits > before
	}
	return hit
}

func TestAnyChangedVariableSeparatesEntries(t *testing.T) {
	db := testenv.MariaDB(t).NewDatabase(t)
	db.Exec(t, "CREATE TABLE t (n INT NOT NULL)", "INSERT INTO t VALUES (1)")
	handle := db.NewUser(t).OpenCached(t)
	handle.SetMaxOpenConns(1)
	// A variable that the cache does not name decides the answer.
	const query = "SELECT 'a\\nb' REGEXP 'a.b' FROM t"
	for _, step := range []struct{ flags, want string }{{"", "0"}, {"DOTALL", "1"}, {"", "0"}} {
		testenv.Must(handle.ExecContext(t.Context(), "SET default_regex_flags = '"+step.flags+"'"))
		if !readTwice(t, handle, query, step.want) {
			t.Errorf("no hit under %q", step.flags)
		}
	}
}

func TestConvertTZSeesAZoneThatIsLoadedLater(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE z (name VARCHAR(64))", "INSERT INTO z VALUES (DATABASE())",
			"INSERT IGNORE INTO mysql.time_zone (Time_zone_id, Use_leap_seconds) VALUES (9001, 'N')",
			"INSERT IGNORE INTO mysql.time_zone_transition_type VALUES (9001, 0, 3600, 0, 'LAB')")
		handle := db.NewUser(t).OpenCached(t)
		if !readTwice(t, handle, "SELECT name FROM z", db.Name) {
			t.Error("the table is not cached")
		}
		const query = "SELECT HOUR(CONVERT_TZ('2020-01-01 00:00:00', '+00:00', name)) FROM z"
		readTwice(t, handle, query, "")
		db.Exec(t, "INSERT INTO mysql.time_zone_name VALUES (DATABASE(), 9001)")
		readTwice(t, handle, query, "1")
	})
}

func TestSmallPacketsAllowWritesAndHits(t *testing.T) {
	check := func(t *testing.T, db *testenv.Database, params ...string) {
		db.Exec(t, "CREATE TABLE parent (id INT PRIMARY KEY, n INT)", "INSERT INTO parent VALUES (1, 0)")
		for i := range 40 { // Their descriptions are asked for together.
			db.Exec(t, fmt.Sprintf("CREATE TABLE child_%058d (p INT, CONSTRAINT k%[1]d FOREIGN KEY (p) REFERENCES parent (id))", i))
		}
		handle := db.OpenCached(t, params...)
		for _, n := range []string{"1", "2"} {
			testenv.Must(handle.ExecContext(t.Context(), "UPDATE parent SET n = "+n))
			if !readTwice(t, handle, "SELECT n FROM parent", n) {
				t.Error("no hit")
			}
		}
	}
	for _, limit := range []string{"maxAllowedPacket=4096", "maxAllowedPacket=2048"} {
		t.Run(limit, func(t *testing.T) {
			eachServer(t, func(t *testing.T, db *testenv.Database) { check(t, db, limit) })
		})
	}
	t.Run("the server's limit", func(t *testing.T) {
		check(t, testenv.StartMariaDB(t, "--max-allowed-packet=4096").NewDatabase(t))
	})
}
