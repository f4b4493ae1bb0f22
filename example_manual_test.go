package cachedsql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/store"
)

// shop stands for a handle that was opened with a caching driver.
var shop *sql.DB

func ExampleWithRefresh() {
	ctx, db := context.Background(), shop
	for range time.Tick(30 * time.Second) {
		var orders int
		err := db.QueryRowContext(cachedsql.WithRefresh(ctx), "SELECT count(*) FROM orders").Scan(&orders)
		fmt.Println(orders, err)
	}
}

func ExampleWithStale() {
	ctx, db := context.Background(), shop
	var orders int
	row := db.QueryRowContext(cachedsql.WithStale(ctx, 30*time.Second), "SELECT count(*) FROM orders")
	if err := row.Scan(&orders); err != nil {
		log.Fatal(err)
	}
	fmt.Println(orders)
}

func ExampleFetch_card() {
	ctx, db := context.Background(), shop
	cache, _ := cachedsql.From(db)
	card, err := cachedsql.Fetch(ctx, cache, "card/7", time.Hour, func(ctx context.Context) (string, error) {
		var price int
		err := db.QueryRowContext(ctx, "SELECT price FROM products WHERE id = $1", 7).Scan(&price)
		return fmt.Sprintf("<b>%d EUR</b>", price), err
	})
	fmt.Println(card, err)
}

func ExampleWithObserver() {
	ctx := context.Background()
	ctx = cachedsql.WithObserver(ctx, func(e cachedsql.Event) { log.Println(e.Outcome, e.Reason, e.Shape) })
	if _, err := shop.ExecContext(ctx, "DELETE FROM products WHERE id = $1", 2); err != nil {
		log.Fatal(err)
	}
}

func ExampleCache_Explain() {
	ctx := context.Background()
	cache, _ := cachedsql.From(shop)
	x, err := cache.Explain(ctx, "SELECT * FROM products WHERE id = $1", 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(x)
}

func ExampleOptions_gutter() {
	const dsn = "postgres://app@db/shop"
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": "cache1:6379", "b": "cache2:6379"}})
	spare := redis.NewClient(&redis.Options{Addr: "spare:6379"})
	connector, err := cachedpgx.NewConnector(dsn, cachedsql.Options{
		RedisURL: "redis://log:6379",
		Store:    store.Redis(ring),
		Gutter:   store.Redis(spare),
	})
	if err != nil {
		log.Fatal(err)
	}
	db := sql.OpenDB(connector)
	fmt.Println(db.Close(), ring.Close(), spare.Close())
}
