package cachedsql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedmysql" // or cachedpgx, cachedsqlite
	"github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
)

func Example() {
	db, err := sql.Open("cachedmysql", "app:secret@tcp(db)/shop?cache_redis=redis://cache:6379")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(db.Close())
	// Output: <nil>
}

func ExampleOptions() {
	client := redis.NewClient(&redis.Options{Addr: "cache:6379"})
	connector, err := cachedpgx.NewConnector("postgres://app@db/shop", cachedsql.Options{
		Redis: client,
		TTL:   5 * time.Minute,
		Deny:  []string{"job"},
	})
	if err != nil {
		log.Fatal(err)
	}
	db := sql.OpenDB(connector)
	fmt.Println(db.Close(), client.Close())
	// Output: <nil> <nil>
}

func ExampleFrom() {
	ctx := context.Background()
	db, err := sql.Open("cachedsqlite", ":memory:")
	if err == nil {
		_, err = db.Exec("CREATE TABLE item (id INTEGER PRIMARY KEY)")
	}
	if err != nil {
		log.Fatal(err)
	}

	var n int
	for range 2 {
		row := db.QueryRowContext(ctx, "SELECT /* @cache-ttl 10m */ count(*) FROM item")
		if err := row.Scan(&n); err != nil {
			log.Fatal(err)
		}
		row = db.QueryRowContext(cachedsql.WithoutCache(ctx), "SELECT count(*) FROM item")
		if err := row.Scan(&n); err != nil {
			log.Fatal(err)
		}
	}

	cache, _ := cachedsql.From(db)
	if err := cache.Invalidate(ctx, "item"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cache.Stats().Hits, "hit")
	fmt.Println(db.Close())
	// Output:
	// 1 hit
	// <nil>
}

func ExampleUnwrap() {
	ctx := context.Background()
	db, err := sql.Open("cachedpgx", "postgres://app@db/shop")
	if err != nil {
		log.Fatal(err)
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	rows := pgx.CopyFromRows([][]any{{1}, {2}})

	err = conn.Raw(func(driverConn any) error {
		inner, err := cachedsql.Unwrap(driverConn)
		if err != nil {
			return err
		}
		_, err = inner.(*stdlib.Conn).Conn().CopyFrom(ctx, pgx.Identifier{"item"}, []string{"id"}, rows)
		return err
	})
	fmt.Println(err, conn.Close())
}
