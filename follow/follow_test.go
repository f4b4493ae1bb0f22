package follow_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var shop = []string{
	"CREATE TABLE maker (id INT PRIMARY KEY, name VARCHAR(20))",
	`CREATE TABLE item (id INT PRIMARY KEY, maker INT, stock INT, note TEXT,
		FOREIGN KEY (maker) REFERENCES maker (id) ON DELETE CASCADE ON UPDATE CASCADE)`,
	"CREATE TABLE review (id INT PRIMARY KEY, item INT, FOREIGN KEY (item) REFERENCES item (id) ON DELETE SET NULL)",
	"CREATE TABLE counter (id INT PRIMARY KEY, n BIGINT)",
	"INSERT INTO maker VALUES (1, 'one'), (2, 'two'), (3, 'three')",
	"INSERT INTO item VALUES (1, 1, 0, 'a'), (2, 1, 0, 'b'), (3, 2, 0, 'c'), (4, 3, 0, 'd')",
	"INSERT INTO review VALUES (1, 3)",
	"INSERT INTO counter VALUES (1, 0), (2, 0), (3, 0), (4, 0)",
}

const (
	counter1 = "SELECT n FROM counter WHERE id = 1"
	counter2 = "SELECT n FROM counter WHERE id = 2"
	bump1    = "UPDATE counter SET n = n + 1 WHERE id = 1"
)

// A behaviour is tried in a fixture of its own, on the servers whose names start with on.
type behaviour struct {
	name, on string
	try      func(*fixture)
}

var behaviours = []behaviour{
	{"only a follower makes a write show", "", func(s *fixture) {
		s.settled(counter1)
		s.write(bump1)
		s.eventually("a hit has the old row", func() bool { got, hit := s.readCached(counter1); return hit && got == "{0 true}" })
		s.follow()
		s.settled(counter1)
		s.expectInvalidated([]string{counter1}, bump1)
	}},
	{"other rows stay cached", "", otherRowsStayCached},
	{"cascades show", "", func(s *fixture) {
		s.follow()
		s.expectInvalidated([]string{"SELECT maker FROM item WHERE id = 4", "SELECT name FROM maker WHERE id = 9"}, "UPDATE maker SET id = 9 WHERE id = 3")
		s.expectInvalidated([]string{"SELECT * FROM item WHERE id = 3", "SELECT item FROM review WHERE id = 1"}, "DELETE FROM maker WHERE id = 2")
		s.expectStillCached([]string{"SELECT * FROM item WHERE id = 1"}, func(round int) {
			s.expectInvalidated([]string{"SELECT name FROM maker WHERE id = 1"}, fmt.Sprintf("UPDATE maker SET name = 'v%d' WHERE id = 1", round))
		})
	}},
	{"TRUNCATE and DDL show", "", func(s *fixture) {
		s.follow()
		s.expectInvalidated([]string{counter1, "SELECT count(*) FROM counter"}, "TRUNCATE TABLE counter")
		s.expectInvalidated([]string{"SELECT * FROM maker WHERE id = 1"}, "ALTER TABLE maker ADD COLUMN city INT DEFAULT 7")
		s.expectInvalidated([]string{"SELECT id FROM maker WHERE city = 8"}, "UPDATE maker SET city = 8 WHERE id = 2")
		s.write("CREATE VIEW best AS SELECT id FROM maker WHERE id = 1")
		s.expectInvalidated([]string{"SELECT * FROM best"}, "CREATE OR REPLACE VIEW best AS SELECT id FROM maker WHERE id = 2")
		// The rows arrive with a catalog that no longer describes them.
		s.expectInvalidated([]string{"SELECT * FROM maker WHERE id = 1"}, "UPDATE maker SET city = 5", "ALTER TABLE maker DROP COLUMN name", "UPDATE maker SET city = 6")
		s.expectInvalidated([]string{"SELECT * FROM maker WHERE id = 1"}, "UPDATE maker SET city = 4 WHERE id = 1")
	}},
	{"random writes leave nothing stale", "", randomWrites},
	{"keys of every kind", "", keysOfEveryKind},
	{"a large transaction shows", "", func(s *fixture) {
		s.follow()
		var rows []string
		for id := 10; id < 3010; id++ {
			rows = append(rows, fmt.Sprintf("(%d, 1)", id))
		}
		queries := []string{"SELECT n FROM counter WHERE id = 10", "SELECT n FROM counter WHERE id = 3009"}
		s.expectInvalidated(queries, "INSERT INTO counter VALUES "+strings.Join(rows, ","))
		s.expectInvalidated(queries, "UPDATE counter SET n = 2")
	}},
	{"a prepared transaction shows at its commit", "", func(s *fixture) {
		prepare, commit := []string{"XA START 'x'", bump1, "XA END 'x'", "XA PREPARE 'x'"}, "XA COMMIT 'x'"
		if s.postgres() {
			prepare, commit = []string{"BEGIN; " + bump1 + "; PREPARE TRANSACTION 'x'"}, "COMMIT PREPARED 'x'"
		}
		s.follow()
		s.write(prepare...)
		s.expectInvalidated([]string{counter2}, "UPDATE counter SET n = 1 WHERE id = 2")
		s.settled(counter1)
		s.eventually("the commit is over", func() bool { _, err := s.plain.Exec(commit); return err == nil })
		s.settled(counter1)
	}},
}

func TestFollower(t *testing.T) {
	t.Parallel()
	for _, product := range products {
		t.Run(product.name, func(t *testing.T) {
			t.Parallel()
			server := product.start(t)
			for _, b := range slices.Concat(behaviours, binlogBehaviours, walBehaviours, faultBehaviours) {
				if strings.HasPrefix(product.name, b.on) {
					t.Run(b.name, func(t *testing.T) { b.try(newFixture(t, server, shop...)) })
				}
			}
		})
	}
}

func otherRowsStayCached(s *fixture) {
	s.follow()
	s.expectStillCached([]string{counter2, "SELECT name FROM maker ORDER BY id"}, func(round int) {
		id := 100 + round
		byKey := fmt.Sprintf("SELECT n FROM counter WHERE id = %d", id)
		s.expectInvalidated([]string{counter1, "SELECT sum(n) FROM counter"}, bump1)
		s.expectInvalidated([]string{byKey, "SELECT id FROM counter WHERE n = 77"}, fmt.Sprintf("INSERT INTO counter VALUES (%d, 77)", id))
		s.expectInvalidated([]string{byKey, "SELECT count(*) FROM counter"}, fmt.Sprintf("DELETE FROM counter WHERE id = %d", id))
	})
	if s.postgres() {
		s.write("ALTER TABLE item REPLICA IDENTITY FULL")
	}
	s.expectStillCached([]string{"SELECT note FROM item ORDER BY id"}, func(int) {
		s.expectInvalidated([]string{"SELECT stock FROM item WHERE id = 1"}, "UPDATE item SET stock = stock + 1 WHERE id = 1")
	})
}

// randomWrites compares the cache with the database after each write, once a later one is visible. The server
// logs little of each row in one half, and all of it in the other.
func randomWrites(s *fixture) {
	s.write("CREATE TABLE cell (a INT, b INT, v INT, w INT, PRIMARY KEY (a, b))")
	s.follow()
	queries := []string{"SELECT count(*) FROM cell", "SELECT a, b FROM cell ORDER BY w, a, b", "SELECT a, b, v FROM cell WHERE w > 0 ORDER BY a, b"}
	for i := range 3 {
		for _, format := range []string{
			"SELECT * FROM cell WHERE a = %d AND b = 1", "SELECT a, b, w FROM cell WHERE v = %d ORDER BY a, b", "SELECT sum(v) FROM cell WHERE a = %d",
		} {
			queries = append(queries, fmt.Sprintf(format, i))
		}
	}
	writes := []string{
		"INSERT INTO cell VALUES (?, ?, ?, ?)", "INSERT INTO cell VALUES (?, 1, ?, NULL)", "INSERT INTO cell (a, b) VALUES (?, ?)",
		"UPDATE cell SET v = ? WHERE a = ?", "UPDATE cell SET w = ? WHERE b = ?", "UPDATE cell SET v = NULL, w = ? WHERE v = ?",
		"UPDATE cell SET a = ? WHERE a = ? AND b = ?", "DELETE FROM cell WHERE a = ? AND b = ?",
	}
	random := rand.New(rand.NewPCG(1, 2))
	s.plain.SetMaxOpenConns(1)
	s.settled(queries...)
	for i := range 40 {
		if images, identities := []string{"MINIMAL", "FULL"}, []string{"DEFAULT", "FULL"}; i%20 == 0 {
			setting := "SET SESSION binlog_row_image = " + images[i/20]
			if s.postgres() {
				setting = "ALTER TABLE cell REPLICA IDENTITY " + identities[i/20]
			}
			_, err := s.plain.Exec(setting)
			s.check(err)
		}
		write := writes[random.IntN(len(writes))]
		for strings.Contains(write, "?") {
			write = strings.Replace(write, "?", fmt.Sprint(random.IntN(3)), 1)
		}
		_, _ = s.plain.Exec(write) // Some repeat a key.
		later := fmt.Sprintf("SELECT n FROM counter WHERE id = %d", 100+i)
		s.settled(later)
		_, err := s.plain.Exec(fmt.Sprintf("INSERT INTO counter VALUES (%d, 0)", 100+i))
		s.check(err)
		s.settled(later)
		for _, query := range queries {
			if got, want := s.read(s.cached, query), s.read(s.plain, query); got != want {
				s.Fatalf("after %s, %s gives %s, want %s", write, query, got, want)
			}
		}
	}
	s.settled(queries...)
}

func keysOfEveryKind(s *fixture) {
	const someUUID, otherUUID = "'A0EEBC99-9C0B-1EF8-BB6D-6BB9BD380A00'", "'b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"
	type kind struct {
		column, key, other string
		// exact is set if the other row stays cached.
		exact bool
	}
	kinds := []kind{{"BIGINT", "-9007199254740993", "9007199254740993", true}, {"VARCHAR(9)", "'É'", "'b'", false}, {"DECIMAL(4,1)", "1.5", "2", false}}
	switch {
	case s.postgres():
		kinds = append(kinds, kind{"UUID", someUUID, otherUUID, true}, kind{"TEXT", "'a'", "'b'", true})
	case s.Server.Name == "mariadb":
		kinds = append(kinds, kind{"UUID", someUUID, otherUUID, false})
		fallthrough
	default:
		kinds = append(kinds, kind{"TINYINT UNSIGNED", "200", "1", true}, kind{"MEDIUMINT UNSIGNED", "16000000", "1", true},
			kind{"INT UNSIGNED", "4000000000", "1", true}, kind{"BIGINT UNSIGNED", "18446744073709551615", "1", false},
			kind{"CHAR(36)", someUUID, otherUUID, true}, kind{"VARBINARY(9)", "'a'", "'b'", true})
	}
	table := func(i int) string {
		if s.postgres() {
			return fmt.Sprintf(`"Odd ""%d"`, i)
		}
		return fmt.Sprintf("`Odd ``%d`", i)
	}
	for i, k := range kinds {
		s.write(fmt.Sprintf("CREATE TABLE %s (id %s PRIMARY KEY, n INT)", table(i), k.column), fmt.Sprintf("INSERT INTO %s VALUES (%s, 0)", table(i), k.other))
	}
	s.follow()
	for i, k := range kinds {
		query, kept := []string{fmt.Sprintf("SELECT n FROM %s WHERE id = %s", table(i), k.key)}, []string{counter1}
		if k.exact {
			kept = append(kept, fmt.Sprintf("SELECT n FROM %s WHERE id = %s", table(i), k.other))
		}
		s.expectStillCached(kept, func(int) {
			s.expectInvalidated(query, fmt.Sprintf("INSERT INTO %s VALUES (%s, 0)", table(i), k.key))
			s.expectInvalidated(query, fmt.Sprintf("UPDATE %s SET n = 1 WHERE id = %s", table(i), k.key))
			s.expectInvalidated(query, fmt.Sprintf("DELETE FROM %s WHERE id = %s", table(i), k.key))
		})
	}
}
