package cachedpgx

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestLocks(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, decoys)
		user := db.NewUser(t)
		db.Exec(t, "ALTER ROLE "+user.User+" SET default_transaction_isolation = serializable",
			"ALTER ROLE "+user.User+" SET idle_in_transaction_session_timeout = 50",
			"ALTER ROLE "+user.User+" SET search_path = decoy, pg_catalog")
		admin := dial(t, db.DSN)
		elsewhere := dial(t, db.Server.NewDatabase(t).DSN)

		eachRoute(t, user, func(t *testing.T, open func() *link) {
			ctx := t.Context()
			expect := func(what string, got, want bool) {
				t.Helper()
				if got != want {
					t.Fatalf("%s: got %t", what, got)
				}
			}
			owner, rival, first, second := open(), open(), open(), open()
			expect("free owner lock taken", testenv.Must(owner.Own(ctx)), true)
			// On any other, the lock belongs to a transaction that stays open.
			expect("taken for a direct connection", owner.TxStatus(ctx) == dialect.TxIdle, strings.HasSuffix(t.Name(), "direct"))
			expect("owner lock taken twice", testenv.Must(rival.Own(ctx)), false)
			expect("another database's owner lock taken", testenv.Must(elsewhere.Own(ctx)), true)
			expect("fence up at the start", testenv.Must(owner.Raised(ctx)), false)
			for range 2 {
				check(t, first.Raise(ctx, ""))
				check(t, second.Raise(ctx, ""))
			}

			admin.mustRun(t, "SELECT pg_sleep(0.1)") // outlasts the account's limit on idleness
			expect("owner confirmed", testenv.Must(owner.Own(ctx)), true)
			expect("fence seen by the owner", testenv.Must(owner.Raised(ctx)), true)
			expect("fence seen by another", testenv.Must(rival.Raised(ctx)), true)
			expect("fence seen in another database", testenv.Must(elsewhere.Raised(ctx)), false)
			expect("snapshot held", testenv.Must(admin.Run(ctx,
				"SELECT FROM pg_stat_activity WHERE usename = '"+user.User+"' AND backend_xmin IS NOT NULL")), false)

			check(t, first.Release(ctx))
			expect("fence up with one holder left", testenv.Must(owner.Raised(ctx)), true)
			check(t, second.Release(ctx))
			expect("fence up with no holder", testenv.Must(owner.Raised(ctx)), false)
			check(t, owner.Release(ctx))
			expect("released owner lock taken", testenv.Must(rival.Own(ctx)), true)

			admin.mustRun(t, `SELECT pg_terminate_backend(pid, 5000) FROM pg_locks
				WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
			owned, err := rival.Own(ctx)
			expect("owner confirmed after its session ended", owned || err == nil, false)
		})
	})
}

func TestReleaseLeavesNothingInAPool(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	pool := testenv.Must(pgxpool.New(t.Context(), db.With("pool_max_conns=1", "idle_session_timeout=1h")))
	t.Cleanup(pool.Close)
	l := connect(t, stdlib.GetPoolConnector(pool))
	check(t, l.Raise(t.Context(), ""))
	check(t, l.Release(t.Context()))
	check(t, l.Dialled.Close())

	var limit string
	check(t, pool.QueryRow(t.Context(), "SHOW idle_session_timeout").Scan(&limit))
	if raised := testenv.Must(dial(t, db.DSN).Raised(t.Context())); raised || limit != "1h" {
		t.Errorf("fence raised: %t; idle_session_timeout: %s", raised, limit)
	}
}
