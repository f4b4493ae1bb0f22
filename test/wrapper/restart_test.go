package wrapper

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// A proxy keeps its clients' connections open while the server behind it restarts.
func TestWritesAndHitsGoOnAfterARestartBehindAProxy(t *testing.T) {
	for name, open := range map[string]func(t *testing.T, redisURL string) (direct, proxied *testenv.Database, db *sql.DB){
		"pgbouncer": func(t *testing.T, redisURL string) (_, _ *testenv.Database, _ *sql.DB) {
			d := shop(t, testenv.StartPostgreSQL(t))
			params := []string{"cache_no_polling=true"}
			if redisURL != "" {
				params = testenv.OnRedisAt(redisURL, params...)
			}
			proxied := d.BehindPgBouncer(t)
			return d, proxied, proxied.OpenCached(t, params...)
		},
		"mariadb": func(t *testing.T, redisURL string) (_, _ *testenv.Database, _ *sql.DB) {
			d := shop(t, testenv.StartMariaDB(t))
			plain := testenv.Must(mysql.MySQLDriver{}.OpenConnector(d.With("interpolateParams=true")))
			opts := cachedsql.Options{RedisURL: redisURL, Prefix: d.Name, NoPolling: true}
			db := sql.OpenDB(testenv.Must(cachedmysql.Wrap(redialer{plain}, opts)))
			t.Cleanup(func() { _ = db.Close() })
			return d, d, db
		},
	} {
		for _, log := range []string{"process", "redis"} {
			t.Run(name+"/"+log, func(t *testing.T) {
				t.Parallel()
				var redisURL string
				if log == "redis" {
					redisURL = testenv.Redis(t).URL
				}
				d, proxied, db := open(t, redisURL)
				plain := proxied.Open(t)
				restart := func() {
					time.Sleep(time.Second) // MariaDB is known by the second in which it started.
					d.Server.Restart()
					eventually(t, "the proxy has found the server", func() bool { return plain.Ping() == nil })
				}
				direct, inTx := pin(t, db), pin(t, db)
				exec(t, direct, "UPDATE item SET price = 1")
				exec(t, inTx, "UPDATE item SET price = 2")
				cached(t, db, 2, price)

				// The outside write stands for commits that a failover has lost.
				d.Exec(t, "UPDATE item SET price = 3")
				restart()
				eventually(t, "the old server's entry is dropped", func() bool {
					var got int
					return db.QueryRow(price).Scan(&got) == nil && got == 3
				})

				exec(t, inTx, "BEGIN")
				exec(t, inTx, "UPDATE item SET price = 4")
				exec(t, inTx, "COMMIT")
				cached(t, db, 4, price)
				exec(t, direct, "UPDATE item SET price = 5")
				cachedOn(t, db, direct, 5, price)

				// This time a write is the first thing to happen.
				restart()
				exec(t, direct, "UPDATE item SET price = 6")
				cached(t, db, 6, price)
			})
		}
	}
}

// A redialer stands in for a MySQL proxy. Its connections wait for the server and dial it again when they find it gone,
// unless they have asked for a lock, which went with it.
type redialer struct{ driver.Connector }

type redialingConn struct {
	serverConn
	connector driver.Connector
	locking   bool
}

type serverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
}

func (r redialer) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := r.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &redialingConn{serverConn: conn.(serverConn), connector: r.Connector}, nil
}

func (c *redialingConn) Ping(ctx context.Context) error {
	err := c.serverConn.Ping(ctx)
	for deadline := time.Now().Add(time.Minute); err != nil && !c.locking && ctx.Err() == nil && time.Now().Before(deadline); {
		var conn driver.Conn
		conn, err = c.connector.Connect(ctx)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		_ = c.Close()
		c.serverConn = conn.(serverConn)
	}
	if err != nil {
		return errors.Join(driver.ErrBadConn, err)
	}
	return nil
}

func (c *redialingConn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.Ping(ctx); err != nil {
		return nil, err
	}
	return c.serverConn.ExecContext(ctx, text, args)
}

func (c *redialingConn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.Ping(ctx); err != nil {
		return nil, err
	}
	c.locking = c.locking || strings.Contains(text, "GET_LOCK")
	return c.serverConn.QueryContext(ctx, text, args)
}
