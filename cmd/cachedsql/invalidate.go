package main

import (
	"context"
	"flag"
	"strings"
)

var invalidateCommand = command{
	operands: "TABLE... | --all",
	summary:  "drop cached results in every process, after a write that bypassed the driver",
	help: "Drops the results that depend on the tables, in every process. Run it once the write has committed.\n" +
		"If no process can be reached through Redis, it raises the fence in the database instead, which takes\n" +
		"a second, drops every result and pauses caching for a few more. SQLite needs no invalidation.",
	example: `cachedsql invalidate --driver cachedmysql --dsn "$DSN" item category`,
	flags: func(flags *flag.FlagSet, in *invocation) {
		flags.BoolVar(&in.all, "all", false, "drop every result and all that is known of the schema, as after a migration")
	},
	run: invalidate,
}

func invalidate(ctx context.Context, in *invocation) error {
	hasTables := len(in.operands) > 0
	if in.all == hasTables {
		return usageError("it needs either tables or --all")
	}
	_, cache, err := in.open()
	if err != nil {
		return err
	}
	what := "everything"
	if in.all {
		err = cache.InvalidateAll(ctx)
	} else {
		what = strings.Join(in.operands, ", ")
		err = cache.Invalidate(ctx, in.operands...)
	}
	if err != nil {
		return err
	}
	return in.print(struct {
		Tables []string
		All    bool
	}{in.operands, in.all}, "Invalidated "+what+".\n")
}
