// Redis shows two handles, which stand for two processes, sharing one cache through your own go-redis client.
//
//	go run ./examples/redis -postgres postgres://app@localhost/shop -redis localhost:6379
//
// It makes one table under a random name and drops it at the end. Its Redis keys expire by themselves.
package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedpgx"
)

func main() {
	dsn := flag.String("postgres", "", "the `DSN` of a PostgreSQL database (required)")
	addr := flag.String("redis", "", "the `host:port` of a Redis server (required)")
	flag.Parse()
	if *dsn == "" || *addr == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, *dsn, *addr); err != nil {
		log.Fatal(err)
	}
}

// open is all that an application needs. The client stays the caller's to close, after the handle.
func open(dsn string, client redis.UniversalClient) (*sql.DB, error) {
	connector, err := cachedpgx.NewConnector(dsn, cachedsql.Options{Redis: client, TTL: 30 * time.Second})
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func run(ctx context.Context, out io.Writer, dsn, addr string) (err error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	if err := client.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("cannot reach Redis: %w", err)
	}
	a, err := open(dsn, client)
	if err != nil {
		return err
	}
	defer a.Close()
	b, err := open(dsn, client)
	if err != nil {
		return err
	}
	defer b.Close()

	table := "prices_" + strings.ToLower(rand.Text()[:12])
	if _, err := a.ExecContext(ctx, "CREATE TABLE "+table+" AS SELECT 'tea' AS item, 250 AS cents"); err != nil {
		return err
	}
	defer func() {
		_, dropErr := a.ExecContext(ctx, "DROP TABLE "+table)
		err = errors.Join(err, dropErr)
	}()

	read := func(name string, db *sql.DB) error {
		cache, _ := cachedsql.From(db)
		before := cache.Stats()
		var cents int
		if err := db.QueryRowContext(ctx, "SELECT cents FROM "+table+" WHERE item = $1", "tea").Scan(&cents); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s reads %d from %s\n", name, cents, source(before, cache.Stats()))
		return nil
	}

	if err := errors.Join(read("A", a), read("B", b), read("B", b)); err != nil {
		return err
	}
	if _, err := a.ExecContext(ctx, "UPDATE "+table+" SET cents = $1 WHERE item = $2", 300, "tea"); err != nil {
		return err
	}
	fmt.Fprintln(out, "A writes 300")
	return read("B", b)
}

// source says where the one query between two snapshots got its answer.
func source(before, after cachedsql.Stats) string {
	switch {
	case after.MemoryHits > before.MemoryHits:
		return "memory"
	case after.SharedHits > before.SharedHits:
		return "Redis"
	}
	return "the database"
}
