package main

import (
	"context"
	"flag"
	"log/slog"

	"github.com/cachedsql/cachedsql/follow"
)

var followCommand = command{
	summary: "invalidate, row by row, for writes that go round the driver",
	help: "Reads the binary log of MySQL or MariaDB, or PostgreSQL's logical replication, until it is interrupted.\n" +
		"The DSN needs the application's cache_redis and cache_prefix, and an account that may replicate.\n" +
		"If a setting or grant is missing, it prints the fix and ends. Once started, it reconnects by itself.\n" +
		"Run two for failover, and set cache_no_polling=true in the application.",
	example: `cachedsql follow --driver cachedpgx --dsn 'postgres://follower@db/shop?cache_redis=redis://cache:6379'`,
	endless: true,
	setup: func(flags *flag.FlagSet) func(context.Context, *invocation) error {
		var opts follow.Options
		flags.StringVar(&opts.Publication, "publication", "cachedsql", "`name` of the PostgreSQL publication")
		return func(ctx context.Context, in *invocation) error {
			opts.Cache.Logger = slog.New(slog.NewTextHandler(in.stderr, nil))
			if in.json {
				opts.Cache.Logger = slog.New(slog.NewJSONHandler(in.stderr, nil))
			}
			return follow.Run(ctx, in.driver, in.dsn, opts)
		}
	},
}
