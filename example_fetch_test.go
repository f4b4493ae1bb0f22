package cachedsql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
)

func ExampleFetch() {
	check := func(_ any, err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "fetch")
	check(dir, err)
	defer os.RemoveAll(dir)
	db, err := sql.Open("cachedsqlite", filepath.Join(dir, "shop.db"))
	check(db, err)
	defer db.Close()
	check(db.Exec("CREATE TABLE product (id INTEGER PRIMARY KEY, price INTEGER)"))
	check(db.Exec("INSERT INTO product VALUES (1, 30), (2, 50)"))

	cache, _ := cachedsql.From(db)
	show := func() {
		label, err := cachedsql.Fetch(context.Background(), cache, "label/1", time.Hour, func(ctx context.Context) (string, error) {
			fmt.Println("building")
			// The query runs with the context given here, so the label depends on its row.
			var price int
			err := db.QueryRowContext(ctx, "SELECT price FROM product WHERE id = ?", 1).Scan(&price)
			return fmt.Sprintf("<b>%d EUR</b>", price), err
		})
		check(label, err)
		fmt.Println(label)
	}

	show()
	check(db.Exec("UPDATE product SET price = 45 WHERE id = 2"))
	show()
	check(db.Exec("UPDATE product SET price = 25 WHERE id = 1"))
	show()
	// Output:
	// building
	// <b>30 EUR</b>
	// <b>30 EUR</b>
	// building
	// <b>25 EUR</b>
}
