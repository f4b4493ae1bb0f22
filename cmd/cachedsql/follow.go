package main

import (
	"context"
	"flag"
	"log/slog"

	"github.com/cachedsql/cachedsql/follow"
)

var followCommand = command{
	summary: "invalidate, row by row, for writes that bypass the driver",
	help: "Reads the binary log of MySQL or MariaDB, or PostgreSQL's logical replication, until it is interrupted.\n" +
		"The DSN needs the application's cache_redis and cache_prefix, and an account that may replicate.\n" +
		"If a setting or grant is missing, it prints the fix and ends. Once started, it reconnects by itself.\n" +
		"Run two for failover, and set cache_no_polling=true in the application.",
	example: `cachedsql follow --driver cachedpgx --dsn 'postgres://follower@db/shop?cache_redis=redis://cache:6379'`,
	endless: true,
	flags: func(flags *flag.FlagSet, in *invocation) {
		flags.StringVar(&in.publication, "publication", "cachedsql", "`name` of the PostgreSQL publication")
	},
	run: runFollower,
}

func runFollower(ctx context.Context, in *invocation) error {
	opts := follow.Options{Publication: in.publication}
	opts.Cache.Logger = slog.New(slog.NewTextHandler(in.stderr, nil))
	if in.json {
		opts.Cache.Logger = slog.New(slog.NewJSONHandler(in.stderr, nil))
	}
	return follow.Run(ctx, in.driver, in.dsn, opts)
}
