// Gorm runs GORM on the cache, in a temporary SQLite file. It is a module of its own:
//
//	cd examples/gorm && go run .
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
)

type author struct {
	gorm.Model
	Name  string
	Books []book
}

type book struct {
	gorm.Model
	AuthorID uint
	Title    string
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "cachedsql-gorm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	dsn := filepath.Join(dir, "library.db")

	// For a server, give "cachedpgx" or "cachedmysql" to that database's dialector in the same way.
	db, err := gorm.Open(sqlite.New(sqlite.Config{DriverName: "cachedsqlite", DSN: dsn}), &gorm.Config{})
	if err != nil {
		return err
	}
	sqlDB, err := db.DB()
	if err != nil {
		return err
	}
	defer sqlDB.Close()
	cache, _ := cachedsql.From(sqlDB)

	homer := author{Name: "Homer", Books: []book{{Title: "Iliad"}}}
	if err := errors.Join(db.AutoMigrate(&author{}, &book{}), db.Create(&homer).Error); err != nil {
		return err
	}
	load := func(ctx context.Context, label string) error {
		var found author
		before := cache.Stats()
		if err := db.WithContext(ctx).Preload("Books").First(&found, homer.ID).Error; err != nil {
			return err
		}
		after := cache.Stats()
		var titles []string
		for _, b := range found.Books {
			titles = append(titles, b.Title)
		}
		fmt.Fprintf(out, "%-14s hits %d, misses %d: %s wrote %v\n", label, after.Hits-before.Hits, after.Misses-before.Misses, found.Name, titles)
		return nil
	}

	if err := errors.Join(load(ctx, "first load"), load(ctx, "second load")); err != nil {
		return err
	}
	// This invalidates the query of books. The query of authors is still a hit.
	if err := db.Create(&book{AuthorID: homer.ID, Title: "Odyssey"}).Error; err != nil {
		return err
	}
	return errors.Join(load(ctx, "after a write"), load(cachedsql.WithoutCache(ctx), "WithoutCache"))
}
