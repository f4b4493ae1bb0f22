package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
)

// A target has the servers that the flags name. With none it is SQLite.
type target struct{ mysql, postgres, redis string }

func (t target) String() string {
	name := "SQLite"
	if t.mysql != "" {
		name = "MySQL"
	} else if t.postgres != "" {
		name = "PostgreSQL"
	}
	if t.redis != "" {
		return name + " and Redis"
	}
	return name + ", cached in the process"
}

// open returns a caching handle, and a function that closes it and removes its files and Redis keys.
func (t target) open(ctx context.Context, prefix string) (*sql.DB, func() error, error) {
	switch {
	case t.mysql != "" && t.postgres != "":
		return nil, nil, errors.New("give -mysql or -postgres, not both")
	case t.mysql == "" && t.postgres == "" && t.redis != "":
		return nil, nil, errors.New("-redis needs -mysql or -postgres, since SQLite does not use Redis")
	case t.mysql == "" && t.postgres == "":
		return openSQLite()
	case t.redis != "":
		return t.openShared(ctx, prefix)
	}
	db, err := t.openServer(cachedsql.Options{})
	if err != nil {
		return nil, nil, err
	}
	return db, db.Close, nil
}

func openSQLite() (*sql.DB, func() error, error) {
	dir, err := os.MkdirTemp("", "quickstart")
	if err != nil {
		return nil, nil, err
	}
	db, err := sql.Open("cachedsqlite", filepath.Join(dir, "shop.db")) // Without the cache, "sqlite".
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	return db, func() error { return errors.Join(db.Close(), os.RemoveAll(dir)) }, nil
}

func (t target) openServer(opts cachedsql.Options) (*sql.DB, error) {
	newConnector, dsn := cachedmysql.NewConnector, t.mysql
	if t.postgres != "" {
		newConnector, dsn = cachedpgx.NewConnector, t.postgres
	}
	connector, err := newConnector(dsn, opts)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func (t target) openShared(ctx context.Context, prefix string) (*sql.DB, func() error, error) {
	opts, err := redis.ParseURL(t.redis)
	if err != nil {
		// The parser's error may quote the password.
		return nil, nil, errors.New("-redis needs a URL such as redis://localhost:6379")
	}
	client := redis.NewClient(opts)
	// The cache would carry on without Redis, but then there would be no hit to show.
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("cannot reach Redis: %w", err), client.Close())
	}
	db, err := t.openServer(cachedsql.Options{Redis: client, Prefix: prefix})
	if err != nil {
		return nil, nil, errors.Join(err, client.Close())
	}
	return db, func() error {
		return errors.Join(db.Close(), removeKeys(context.WithoutCancel(ctx), client, prefix), client.Close())
	}, nil
}

func removeKeys(ctx context.Context, client *redis.Client, prefix string) error {
	keys := client.Scan(ctx, 0, "*"+prefix+"*", 1000).Iterator()
	for key := range keys.Vals(ctx) {
		if err := client.Del(ctx, key).Err(); err != nil {
			return err
		}
	}
	return keys.Err()
}
