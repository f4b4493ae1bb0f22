package follow_test

import (
	"fmt"
	"strings"
)

var binlogBehaviours = []behaviour{
	{"missing grants are named", "m", missingBinlogGrantsAreNamed},
	{"a write logged as a statement shows", "m", func(s *fixture) {
		s.write("CREATE TRIGGER counts AFTER UPDATE ON maker FOR EACH ROW " + bump1)
		s.follow()
		s.expectStillCached([]string{counter2}, func(round int) {
			s.expectInvalidated([]string{counter1}, fmt.Sprintf("UPDATE maker SET name = 'v%d' WHERE id = 1", round))
		})
		s.expectInvalidated([]string{counter1}, "SET SESSION binlog_format = STATEMENT", "UPDATE maker SET name = 'x'")
		s.logs("set binlog_format to ROW")
	}},
	{"a cascade from a schema that the account cannot see shows", "m", func(s *fixture) {
		other := s.Server.NewDatabase(s.TB)
		other.Exec(s.TB, "CREATE TABLE region (id INT PRIMARY KEY)", "INSERT INTO region VALUES (1)")
		s.follow()
		s.write("CREATE TABLE depot (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES "+other.Name+".region (id) ON DELETE CASCADE)", "INSERT INTO depot VALUES (1)")
		s.expectStillCached([]string{counter1}, func(round int) {
			s.write(fmt.Sprintf("INSERT INTO %s.region VALUES (%d)", other.Name, round+1), fmt.Sprintf("INSERT INTO depot VALUES (%d)", round+1))
			const depots = "SELECT id FROM depot ORDER BY id"
			s.readCached(depots)
			s.write(fmt.Sprintf("DELETE FROM %s.region WHERE id = %d", other.Name, round))
			if got, hit := s.readCached(depots); hit || got != s.read(s.plain, depots) {
				s.Errorf("straight after the cascade: %s, hit %t", got, hit)
			}
		})
	}},
	{"a new file and TRUNCATE leave other tables cached", "m", func(s *fixture) {
		s.follow()
		s.expectStillCached([]string{"SELECT name FROM maker WHERE id = 1"}, func(int) {
			s.expectInvalidated([]string{counter1}, "TRUNCATE counter", "FLUSH LOCAL BINARY LOGS")
			s.expectInvalidated([]string{counter1}, "INSERT INTO counter VALUES (1, 0)")
		})
	}},
	{"compressed events and columns", "mariadb", func(s *fixture) {
		s.write("SET GLOBAL log_bin_compress = ON", "CREATE TABLE page (body TEXT COMPRESSED, id INT PRIMARY KEY, n INT)", "INSERT INTO page VALUES ('a', 1, 0)",
			"CREATE TABLE hashed (id INT PRIMARY KEY, body TEXT UNIQUE) WITH SYSTEM VERSIONING", "INSERT INTO hashed VALUES (1, 'a')")
		defer s.write("SET GLOBAL log_bin_compress = OFF")
		s.follow()
		s.expectStillCached([]string{"SELECT note FROM item WHERE id = 2"}, func(round int) {
			long := strings.Repeat("x", 500+round)
			s.expectInvalidated([]string{"SELECT note FROM item WHERE id = 1", "SELECT body FROM page WHERE id = 1", "SELECT body FROM hashed WHERE id = 1"},
				"UPDATE item SET note = '"+long+"' WHERE id = 1", "UPDATE page SET body = '"+long+"'", "UPDATE hashed SET body = '"+long+"'")
		})
	}},
	{"compressed transactions, partial JSON and tagged GTIDs", "mysql", func(s *fixture) {
		s.write("CREATE TABLE page (id INT PRIMARY KEY, body JSON)", `INSERT INTO page VALUES (1, '{"n": 0, "padding": "xxxxxxxxxxxxxxxxxxxxxxxx"}'), (2, '0')`)
		s.follow()
		s.expectStillCached([]string{"SELECT body FROM page WHERE id = 2"}, func(round int) {
			update := "UPDATE page SET body = JSON_REPLACE(body, '$.n', %d) WHERE id = 1"
			for i, setting := range []string{"binlog_transaction_compression = ON", "binlog_row_value_options = PARTIAL_JSON", "gtid_next = 'AUTOMATIC:job'"} {
				s.expectInvalidated([]string{"SELECT body FROM page WHERE id = 1"}, "SET SESSION "+setting, fmt.Sprintf(update, 3*round+i))
			}
		})
	}},
	{"a commit that waits for a replica shows afterwards", "m", func(s *fixture) {
		enabled := "SET GLOBAL rpl_semi_sync_master_enabled = "
		if s.Server.Name == "mysql" {
			enabled = "SET GLOBAL rpl_semi_sync_source_enabled = "
			s.write("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'", "SET GLOBAL rpl_semi_sync_source_timeout = 1000")
		} else {
			s.write("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC", "SET GLOBAL rpl_semi_sync_master_timeout = 1000")
		}
		s.follow()
		s.expectInvalidated([]string{counter1}, bump1)
		// No replica answers, so each commit waits for the timeout. The second one fills a file.
		defer s.write(enabled+"OFF", "SET GLOBAL max_binlog_size = DEFAULT")
		s.write(enabled + "ON")
		s.readsThrough(s.writeInBackground(bump1))
		s.write(enabled+"OFF", enabled+"ON", "SET GLOBAL max_binlog_size = 4096")
		s.readsThrough(s.writeInBackground("UPDATE counter, item SET n = n + 1, note = REPEAT('x', 5000) WHERE counter.id = 1"))
	}},
	{"another server behind the DSN is followed afresh", "m", func(s *fixture) {
		s.follow()
		s.write("SET GLOBAL server_id = 2")
		s.logs("leads to another server")
		s.expectInvalidated([]string{counter1}, bump1)
	}},
	{"a primary that turns read-only is given up until it is back", "m", func(s *fixture) {
		s.follow()
		s.write("SET GLOBAL read_only = ON")
		s.logs("point the follower at the primary")
		s.write(bump1, "SET GLOBAL read_only = OFF")
		s.expectInvalidated([]string{counter1}, bump1)
	}},
}
