package follow_test

import (
	"fmt"
	"syscall"
	"time"
)

const slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"

var walBehaviours = []behaviour{
	{"partitions, TOAST and replica identities", "postgres", func(s *fixture) {
		s.write("CREATE TABLE event (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id)",
			"CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (10)", "CREATE TABLE late PARTITION OF event DEFAULT",
			"CREATE TABLE page (id INT PRIMARY KEY, n INT, twice INT GENERATED ALWAYS AS (2 * n) STORED, body TEXT)", "ALTER TABLE page ALTER body SET STORAGE EXTERNAL",
			"CREATE TABLE coded (id INT PRIMARY KEY, code INT NOT NULL UNIQUE)", "ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key",
			"CREATE TABLE heap (n INT)", "ALTER TABLE heap REPLICA IDENTITY FULL",
			"INSERT INTO event VALUES (1, 0)", "INSERT INTO page (id, n, body) VALUES (1, 0, repeat('x', 9000))", "INSERT INTO coded VALUES (1, 1)", "INSERT INTO heap VALUES (1)")
		s.follow()
		s.expectInvalidated([]string{"SELECT n FROM event WHERE id = 1", "SELECT n FROM early"}, "UPDATE early SET n = 1")
		s.expectInvalidated([]string{"SELECT n FROM early", "SELECT n FROM late"}, "UPDATE event SET id = 11")
		s.expectInvalidated([]string{"SELECT code FROM coded WHERE id = 1", "SELECT code FROM coded WHERE id = 2"}, "UPDATE coded SET id = 2")
		s.expectInvalidated([]string{"SELECT n FROM heap"}, "UPDATE heap SET n = 2")
		s.expectStillCached([]string{"SELECT length(body) FROM page"}, func(int) {
			s.expectInvalidated([]string{"SELECT sum(twice) FROM page"}, "UPDATE page SET n = n + 1")
		})
	}},
	{"temporary tables and VACUUM are not DDL", "postgres", func(s *fixture) {
		s.follow()
		s.expectStillCached([]string{counter2}, func(int) {
			s.write("VACUUM ANALYZE counter")
			conn, err := s.plain.Conn(s.Context())
			s.check(err)
			defer conn.Close()
			_, err = conn.ExecContext(s.Context(), "DISCARD TEMP; CREATE TEMPORARY TABLE scratch (id SERIAL PRIMARY KEY, note TEXT)")
			s.check(err)
			for range 3 { // Each round is one check of the catalog.
				since := s.scalar("SELECT clock_timestamp()::text")
				s.eventually("the follower looks at the catalog", func() bool {
					return s.scalar("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'WITH schemas%' AND query_start > '"+since+"'") != "0"
				})
			}
		})
	}},
	{"a table left out of the publication is named", "postgres", func(s *fixture) {
		s.write("DROP PUBLICATION cachedsql", "CREATE PUBLICATION cachedsql FOR TABLE maker, item, review, counter")
		s.follow()
		s.write("CREATE TABLE heap (n INT)")
		s.logs("ALTER TABLE public.heap REPLICA IDENTITY FULL; ALTER PUBLICATION cachedsql ADD TABLE public.heap")
	}},
	{"a commit that waits for a replica shows afterwards", "postgres", func(s *fixture) {
		s.follow()
		s.write("ALTER SYSTEM SET synchronous_standby_names = absent", "SELECT pg_reload_conf()")
		release := func() { s.write("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()") }
		defer release()
		var committed <-chan error
		s.eventually("a commit waits", func() bool {
			if committed == nil || len(committed) > 0 { // The setting takes a moment to apply.
				committed = s.writeInBackground(bump1)
			}
			return s.scalar("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") != "0"
		})
		// The stream is past the waiting commit once a later one is visible.
		s.expectInvalidated([]string{counter2}, "SET synchronous_commit = local", "UPDATE counter SET n = 1 WHERE id = 2")
		s.settled(counter1)
		release()
		s.check(<-committed)
		s.settled(counter1)
	}},
	{"the slot moves on, and goes with a frozen follower", "postgres", func(s *fixture) {
		process, kill := s.spawn()
		s.write(bump1)
		moved := fmt.Sprintf("%s AND confirmed_flush_lsn >= '%s'", slots, s.scalar("SELECT pg_current_wal_lsn()::text"))
		s.eventually("the slot moves on", func() bool { return s.scalar(moved) == "1" })

		s.settled(counter1)
		s.check(process.Signal(syscall.SIGSTOP))
		s.eventually("the slot is gone", func() bool { time.Sleep(100 * time.Millisecond); return s.scalar(slots) == "0" })
		s.write(bump1)
		s.check(process.Signal(syscall.SIGCONT))
		s.settled(counter1)

		s.eventually("there is a new slot", func() bool { return s.scalar(slots) == "1" })
		kill()
		s.eventually("the slot is gone", func() bool { return s.scalar(slots) == "0" })
	}},
}

func (s *fixture) scalar(query string) (value string) {
	s.Helper()
	s.check(s.plain.QueryRow(query).Scan(&value))
	return value
}
