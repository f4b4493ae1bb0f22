package main

import (
	"context"
	"flag"
	"strings"
)

var invalidateCommand = command{
	operands: "TABLE... | --all",
	summary:  "drop cached results in every process, after a write that went round the driver",
	help: "Drops the results that depend on the tables, in every process. Run it once the write has committed.\n" +
		"If no process can be reached through Redis, it raises the fence in the database instead, which takes\n" +
		"a second, drops every result and pauses caching for a few more. SQLite needs no invalidation.",
	example: `cachedsql invalidate --driver cachedmysql --dsn "$DSN" item category`,
	setup: func(flags *flag.FlagSet) func(context.Context, *invocation) error {
		all := flags.Bool("all", false, "drop every result and all that is known of the schema, as after a migration")
		return func(ctx context.Context, in *invocation) error { return invalidate(ctx, in, *all) }
	},
}

func invalidate(ctx context.Context, in *invocation, all bool) error {
	if all == (len(in.operands) > 0) {
		return usageError("it needs either tables or --all")
	}
	db, cache, err := in.visit()
	if err != nil {
		return err
	}
	defer db.Close()
	what := "everything"
	if all {
		err = cache.InvalidateAll(ctx)
	} else {
		what, err = strings.Join(in.operands, ", "), cache.Invalidate(ctx, in.operands...)
	}
	if err != nil {
		return err
	}
	return in.print(struct {
		Tables []string
		All    bool
	}{in.operands, all}, "Invalidated "+what+".\n")
}
