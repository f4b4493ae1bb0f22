package replica

import (
	"fmt"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// A stopped replica looks like a promoted one, and is cached until it starts.
func TestWritableReplicas(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *testenv.Pair{"mariadb": testenv.StartMariaDBPair, "mysql": testenv.StartMySQLPair} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			st := newStage(t, start(t), false)
			admin := st.pair.OnReplica(st.admin)
			st.pair.Promote(st)
			st.warm(st.replica, price, 100)

			admin.Exec(t, "START REPLICA")
			for _, account := range []*testenv.Database{nil, st.pair.OnReplica(st.user), admin} {
				if account != nil {
					st.check(st.replica.Close())
					st.replica = st.open(account)
				}
				st.eventually("the applier", func() bool {
					st.expect(st.replica, price, 100)
					return cacheOf(st.replica).Stats().BypassReasons["writable replica"] > 0
				})
				st.refused(price, 100, "writable replica")
			}
			st.warm(st.primary, price, 100)
			st.exec(st.primary, "UPDATE item SET price = 101 WHERE id = 1")
			st.pair.Resume(st)
			st.expect(st.replica, price, 101)

			if name == "mysql" {
				admin.Exec(t, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1' FOR CHANNEL 'never started'")
				st.check(st.replica.Close())
				st.replica = st.open(st.pair.OnReplica(st.user))
				st.refused(price, 101, "writable replica")
			}
		})
	}
}

func TestLogicalSubscriber(t *testing.T) {
	server := testenv.StartPostgreSQL(t, "-c", "wal_level=logical")
	publisher, subscriber := server.NewDatabase(t), server.NewDatabase(t)
	user := subscriber.NewUser(t)
	publisher.Exec(t, "CREATE TABLE item (id int PRIMARY KEY, price int)", "CREATE PUBLICATION items FOR TABLE item",
		"SELECT pg_create_logical_replication_slot('items', 'pgoutput')")
	subscriber.Exec(t, `CREATE TABLE item (id int PRIMARY KEY, price int) PARTITION BY RANGE (id);
		CREATE TABLE part PARTITION OF item DEFAULT; CREATE TABLE own AS SELECT 7 AS n; CREATE TABLE tally AS SELECT 0 AS n;
		CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE public.tally SET n = n + 1; RETURN NULL; END';
		CREATE TRIGGER counted AFTER INSERT ON part FOR EACH ROW EXECUTE FUNCTION count_it();
		ALTER TABLE part ENABLE REPLICA TRIGGER counted`)
	st := &stage{T: t, params: []string{"cache_ttl=10m"}}
	st.primary, st.replica = st.open(publisher), st.open(user)
	const rows = "SELECT count(*) FROM item"
	st.warm(st.replica, rows, 0)

	subscriber.Exec(t, fmt.Sprintf("CREATE SUBSCRIPTION items CONNECTION '%s' PUBLICATION items WITH (create_slot = false, copy_data = false)", publisher.DSN))
	st.eventually("the subscription", func() bool { return !st.expect(st.replica, rows, 0) })
	plain := subscriber.Open(t)
	for want := range 2 {
		st.eventually("the row", func() bool {
			var got int
			st.check(plain.QueryRow(rows).Scan(&got))
			return got == want
		})
		st.refused(rows, want, "subscribed table")
		st.refused("SELECT count(*) FROM part", want, "subscribed table")
		st.refused("SELECT n FROM tally", want, "login or replica trigger")
		st.warm(st.replica, "SELECT n FROM own", 7)
		st.exec(st.primary, fmt.Sprintf("INSERT INTO item VALUES (%d, 100)", want))
	}
}
