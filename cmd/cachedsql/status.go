package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql"
)

var statusCommand = command{
	summary: "show the log's epoch, the processes, open writes and the fence",
	help: "Shows what the processes on a database share, and changes none of it. Without Redis the log is inside\n" +
		"the application, so only the locks can be seen. It exits with 1 if something is stopping the cache.",
	example: `cachedsql status --driver cachedpgx --dsn "$DSN" --json`,
	setup:   func(*flag.FlagSet) func(context.Context, *invocation) error { return status },
}

func status(ctx context.Context, in *invocation) error {
	db, cache, err := in.visit()
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := cache.Status(ctx)
	if err != nil {
		return err
	}
	if s.Log == "embedded" {
		s.Epoch, s.Processes = "", 0 // They are this command's own.
	}
	if err := in.print(s, describeStatus(s)); err != nil || len(s.Problems) == 0 {
		return err
	}
	return errors.New("the cache is not healthy")
}

func describeStatus(s *cachedsql.Status) string {
	var b strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&b, "%-12s %s\n", name, fmt.Sprintf(format, args...))
	}
	switch {
	case s.Log == "embedded":
		row("Log", "inside each process; each notices the others' commits by itself")
	case s.Log == "process":
		row("Log", "inside the process that owns the database (the DSN has no cache_redis)")
		row("Processes", "%d", s.Processes)
	case s.Redis == nil:
		row("Log", "in Redis, out of reach")
	default:
		row("Log", "in %s, %v away", s.Redis.Version, s.Redis.RoundTrip.Round(time.Microsecond))
		row("Epoch", "%s, %d records", s.Epoch, s.Position)
		row("Processes", "%d in the last ten seconds", s.Processes)
		if s.OpenWrites == 0 {
			row("Open writes", "0")
		} else {
			row("Open writes", "%d, the oldest announced %v ago", s.OpenWrites, s.OldestWrite.Round(time.Millisecond))
		}
		row("Held tables", "%d (not cached while writes outweigh reads)", s.HeldTables)
	}
	if s.Fence {
		row("Fence", "up")
	} else if s.Log != "embedded" {
		row("Fence", "down")
	}
	for _, problem := range s.Problems {
		row("Problem", "%s", problem)
	}
	return b.String()
}
