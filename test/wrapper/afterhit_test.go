package wrapper

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestFoundRowsCountsWhatTheHitGave(t *testing.T) {
	const above = "SELECT id FROM item WHERE price > ? ORDER BY id"
	d := shop(t, testenv.MariaDB(t))
	params := testenv.OnRedis(t)
	db, other := d.OpenCached(t, params...), d.OpenCached(t, params...)
	db.SetMaxOpenConns(1)
	for _, betweenStatements := range []func(limit []byte){
		func([]byte) {},
		func(limit []byte) { copy(limit, "150") },
		func([]byte) { exec(t, other, "INSERT INTO item VALUES (12, 300)") },
	} {
		limit := []byte("050")
		hits(t, db, func() {
			want(t.Context(), t, db, 1, "SELECT 1")
			want(t.Context(), t, db, 10, above, limit)
		})
		betweenStatements(limit)
		want(t.Context(), t, db, 2, "SELECT FOUND_ROWS()")
	}
}

func TestAFailedPrepareAfterAHitKeepsItsError(t *testing.T) {
	db := shop(t, testenv.MariaDB(t)).OpenCached(t)
	conn := pin(t, db)
	cachedOn(t, db, conn, 100, price)
	if _, err := conn.PrepareContext(t.Context(), "SELECT nothing FROM item"); err == nil {
		t.Fatal("no error")
	}
	want(t.Context(), t, conn, 1, "SHOW COUNT(*) ERRORS")
}

func TestATransactionsModeIsFixedByAHitAsByAnyQuery(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	plain, db := d.Open(t), d.OpenCached(t)
	attempt := func(db *sql.DB, statements []string) (err error) {
		tx := testenv.Must(db.Begin())
		defer func() { _ = tx.Rollback() }()
		want(t.Context(), t, tx, 100, price)
		for _, statement := range statements {
			_, err = tx.Exec(statement)
		}
		return err
	}
	for _, statements := range [][]string{
		{"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"},
		{"SET TRANSACTION DEFERRABLE"},
		{"SET TRANSACTION READ ONLY"},
		{"SET transaction_isolation = 'repeatable read'"},
		{"SET LOCAL transaction_deferrable = on"},
		{"BEGIN ISOLATION LEVEL REPEATABLE READ"},
		{"SHOW timezone", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"},
		{"SET TRANSACTION READ ONLY", "SET TRANSACTION READ WRITE"},
	} {
		want := attempt(plain, statements)
		hits(t, db, func() {
			if got := attempt(db, statements); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%q gave %v, want %v", statements, got, want)
			}
		})
	}
}

func TestRowsThatAreClosedTwiceLeaveLaterOnesAlone(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		db := shop(t, s).OpenCached(t)
		conn := pin(t, db)
		hits(t, db, func() {
			err := conn.Raw(func(driverConn any) error {
				queryer := driverConn.(driver.QueryerContext)
				first := testenv.Must(queryer.QueryContext(t.Context(), price, nil))
				_ = first.Close()
				second := testenv.Must(queryer.QueryContext(t.Context(), price, nil))
				_ = first.Close()
				row := make([]driver.Value, len(second.Columns()))
				if err := second.Next(row); err != nil || row[0] != int64(100) || !errors.Is(second.Next(row), io.EOF) {
					t.Errorf("got %v, %v", row, err)
				}
				return second.Close()
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestFetchFollowsQueriesThatTakeNoContext(t *testing.T) {
	for name, build := range map[string]func(context.Context, *sql.DB, *int) error{
		"transaction": func(ctx context.Context, db *sql.DB, n *int) error {
			tx := testenv.Must(db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}))
			return errors.Join(tx.QueryRow(price).Scan(n), tx.Commit())
		},
		"statement": func(ctx context.Context, db *sql.DB, n *int) error {
			stmt := testenv.Must(db.PrepareContext(ctx, price))
			// Holding the connection that it was prepared on moves the statement to another.
			conn := testenv.Must(db.Conn(context.Background()))
			return errors.Join(stmt.QueryRow().Scan(n), stmt.Close(), conn.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, func(t *testing.T, d *testenv.Database) {
				db := d.OpenCached(t, testenv.OnRedis(t)...)
				cache, _ := cachedsql.From(db)
				for _, price := range []int{100, 101} {
					eventually(t, "the value is a hit", func() bool {
						built := false
						got, err := cachedsql.Fetch(t.Context(), cache, "price", 0, func(ctx context.Context) (n int, err error) {
							built = true
							err = build(ctx, db, &n)
							return n, err
						})
						if got != price || err != nil {
							t.Fatalf("got %d, %v; want %d", got, err, price)
						}
						return !built
					})
					exec(t, db, "UPDATE item SET price = price + 1 WHERE id = 10")
				}
			})
		})
	}
}
