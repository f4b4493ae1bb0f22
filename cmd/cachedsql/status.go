package main

import (
	"context"
	"errors"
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
	run:     status,
}

func status(ctx context.Context, in *invocation) error {
	_, cache, err := in.open()
	if err != nil {
		return err
	}
	s, err := cache.Status(ctx)
	if err != nil {
		return err
	}
	if s.Log == "embedded" {
		// These describe the command's own process, not the application.
		s.Epoch = ""
		s.Processes = 0
	}
	err = in.print(s, describeStatus(s))
	if err == nil && len(s.Problems) > 0 {
		return errors.New("the cache is not healthy")
	}
	return err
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
