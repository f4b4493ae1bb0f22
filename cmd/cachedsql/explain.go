package main

import (
	"context"
	"strconv"
)

var explainCommand = command{
	operands: "SQL [ARGUMENT...]",
	summary:  "say whether a statement is cached, why, and what invalidates it",
	help: "Says whether a statement is cached and why, what it depends on or invalidates, and what would\n" +
		"help. It reads the catalog and does not run the statement. Give an argument for each placeholder:\n" +
		"whole numbers are passed as integers, the rest as strings. Put -- before anything that starts with -.",
	example: `cachedsql explain --driver cachedpgx --dsn "$DSN" 'SELECT name FROM item WHERE id = $1' 7`,
	run:     explain,
}

func explain(ctx context.Context, in *invocation) error {
	if len(in.operands) == 0 {
		return usageError("it needs a statement")
	}
	var args []any
	for _, text := range in.operands[1:] {
		// A text such as 007 stays a string.
		n, err := strconv.ParseInt(text, 10, 64)
		if err == nil && strconv.FormatInt(n, 10) == text {
			args = append(args, n)
		} else {
			args = append(args, text)
		}
	}
	_, cache, err := in.open()
	if err != nil {
		return err
	}
	explanation, err := cache.Explain(ctx, in.operands[0], args...)
	if err != nil {
		return err
	}
	return in.print(explanation, explanation.String())
}
