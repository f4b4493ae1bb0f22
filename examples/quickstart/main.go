// Quickstart shows a miss, a hit, a write and the fresh read that follows it.
//
//	go run ./examples/quickstart
//	go run ./examples/quickstart -mysql 'app:secret@tcp(localhost)/shop'
//	go run ./examples/quickstart -postgres postgres://app@localhost/shop -redis redis://localhost:6379
//
// With no flags it uses a temporary SQLite file. On a server it makes one table and a few Redis keys, all
// under a random name, and removes them at the end.
package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql"
)

const orders = 1 << 16

func main() {
	var where target
	flag.StringVar(&where.mysql, "mysql", "", "use the MySQL or MariaDB database with this `DSN`")
	flag.StringVar(&where.postgres, "postgres", "", "use the PostgreSQL database with this `DSN`")
	flag.StringVar(&where.redis, "redis", "", "share the cache through the Redis server at this `URL`")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, where)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, where target) (err error) {
	table := "quickstart_" + strings.ToLower(rand.Text()[:12])
	db, closeAll, err := where.open(ctx, table)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeAll()) }()

	if _, err := db.ExecContext(ctx, "CREATE TABLE "+table+" (id INT PRIMARY KEY, customer INT, amount INT)"); err != nil {
		return err
	}
	defer func() {
		_, dropErr := db.ExecContext(context.WithoutCancel(ctx), "DROP TABLE "+table)
		err = errors.Join(err, dropErr)
	}()
	if err := fill(ctx, db, table); err != nil {
		return err
	}

	fmt.Fprintf(out, "Who is the best customer in %d orders? (%s)\n\n", orders, where)
	return show(ctx, out, db, table)
}

// fill doubles the table until it is large enough for a report on it to take time.
func fill(ctx context.Context, db *sql.DB, table string) error {
	_, err := db.ExecContext(ctx, "INSERT INTO "+table+" VALUES (1, 1, 1)")
	for n := 1; err == nil && n < orders; n *= 2 {
		_, err = db.ExecContext(ctx, fmt.Sprintf(
			"INSERT INTO %[1]s SELECT id + %[2]d, (id + %[2]d) %% 1000, (id + %[2]d) %% 97 FROM %[1]s", table, n))
	}
	return err
}

func show(ctx context.Context, out io.Writer, db *sql.DB, table string) error {
	cache, _ := cachedsql.From(db)
	report := "SELECT customer, SUM(amount) AS total FROM " + table + " GROUP BY customer ORDER BY total DESC, customer LIMIT 1"
	readTwice := func() error {
		for range 2 {
			var customer, total int
			before, start := cache.Stats(), time.Now()
			if err := db.QueryRowContext(ctx, report).Scan(&customer, &total); err != nil {
				return err
			}
			took := time.Since(start).Round(time.Microsecond)
			fmt.Fprintf(out, "%-6s %10v  customer %d spent %d\n", outcome(before, cache.Stats()), took, customer, total)
		}
		return nil
	}

	if err := readTwice(); err != nil {
		return err
	}
	start := time.Now()
	if _, err := db.ExecContext(ctx, "INSERT INTO "+table+" VALUES (0, 1234, 50000)"); err != nil {
		return err
	}
	fmt.Fprintf(out, "%-6s %10v  customer 1234 places an order for 50000\n", "write", time.Since(start).Round(time.Microsecond))
	if err := readTwice(); err != nil {
		return err
	}

	stats := cache.Stats()
	fmt.Fprintf(out, "\nStats: %d hits, %d misses, %d bypasses\n", stats.Hits, stats.Misses, stats.Bypasses)
	for reason, n := range stats.BypassReasons {
		fmt.Fprintf(out, "  %d bypassed: %s\n", n, reason)
	}
	return nil
}

// outcome says how the one query between two snapshots was answered.
func outcome(before, after cachedsql.Stats) string {
	switch {
	case after.Hits > before.Hits:
		return "hit"
	case after.Misses > before.Misses:
		return "miss"
	}
	return "bypass"
}
