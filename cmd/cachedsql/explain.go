package main

import (
	"context"
	"flag"
	"strconv"
)

var explainCommand = command{
	operands: "SQL [ARGUMENT...]",
	summary:  "say whether a statement is cached, why, and what invalidates it",
	help: "Says whether a statement is cached and why, what it depends on or invalidates, and what would\n" +
		"help. It reads the catalog and does not run the statement. Give an argument for each placeholder:\n" +
		"whole numbers are passed as integers, the rest as strings. Put -- before anything that starts with -.",
	example: `cachedsql explain --driver cachedpgx --dsn "$DSN" 'SELECT name FROM item WHERE id = $1' 7`,
	setup:   func(*flag.FlagSet) func(context.Context, *invocation) error { return explain },
}

func explain(ctx context.Context, in *invocation) error {
	if len(in.operands) == 0 {
		return usageError("it needs a statement")
	}
	var args []any
	for _, text := range in.operands[1:] {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
			args = append(args, n)
		} else {
			args = append(args, text)
		}
	}
	db, cache, err := in.visit()
	if err != nil {
		return err
	}
	defer db.Close()
	explanation, err := cache.Explain(ctx, in.operands[0], args...)
	if err != nil {
		return err
	}
	return in.print(explanation, explanation.String())
}
