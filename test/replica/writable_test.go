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
			fx := newFixture(t, start(t), false)
			admin := fx.pair.OnReplica(fx.admin)
			fx.pair.Promote(fx)
			fx.warm(fx.replica, price, 100)

			admin.Exec(t, "START REPLICA")
			for _, account := range []*testenv.Database{nil, fx.pair.OnReplica(fx.user), admin} {
				if account != nil {
					fx.check(fx.replica.Close())
					fx.replica = fx.open(account)
				}
				fx.eventually("the applier", func() bool {
					fx.expect(fx.replica, price, 100)
					return cacheOf(fx.replica).Stats().BypassReasons["writable replica"] > 0
				})
				fx.refused(price, 100, "writable replica")
			}
			fx.warm(fx.primary, price, 100)
			fx.exec(fx.primary, "UPDATE item SET price = 101 WHERE id = 1")
			fx.pair.Resume(fx)
			fx.expect(fx.replica, price, 101)

			if name == "mysql" {
				admin.Exec(t, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1' FOR CHANNEL 'never started'")
				fx.check(fx.replica.Close())
				fx.replica = fx.open(fx.pair.OnReplica(fx.user))
				fx.refused(price, 101, "writable replica")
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
	fx := &fixture{T: t, params: []string{"cache_ttl=10m"}}
	fx.primary, fx.replica = fx.open(publisher), fx.open(user)
	const rows = "SELECT count(*) FROM item"
	fx.warm(fx.replica, rows, 0)

	subscriber.Exec(t, fmt.Sprintf("CREATE SUBSCRIPTION items CONNECTION '%s' PUBLICATION items WITH (create_slot = false, copy_data = false)", publisher.DSN))
	fx.eventually("the subscription", func() bool { return !fx.expect(fx.replica, rows, 0) })
	plain := subscriber.Open(t)
	for want := range 2 {
		fx.eventually("the row", func() bool {
			var got int
			fx.check(plain.QueryRow(rows).Scan(&got))
			return got == want
		})
		fx.refused(rows, want, "subscribed table")
		fx.refused("SELECT count(*) FROM part", want, "subscribed table")
		fx.refused("SELECT n FROM tally", want, "login or replica trigger")
		fx.warm(fx.replica, "SELECT n FROM own", 7)
		fx.exec(fx.primary, fmt.Sprintf("INSERT INTO item VALUES (%d, 100)", want))
	}
}
