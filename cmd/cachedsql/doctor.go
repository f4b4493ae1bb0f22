package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql"
)

var doctorCommand = command{
	summary: "check grants, Redis settings and round-trip time, and say what to change",
	help: "Checks the database, what the account can see of each table, and Redis. It changes nothing. Run it\n" +
		"with the application's DSN, from where the application runs. It exits with 1 if a check fails;\n" +
		"a warning is something that costs hits or speed.",
	example: `CACHEDSQL_DRIVER=cachedmysql CACHEDSQL_DSN="$DSN" cachedsql doctor`,
	setup:   func(*flag.FlagSet) func(context.Context, *invocation) error { return doctor },
}

type verdict string

const (
	passed verdict = "ok"
	warned verdict = "warn"
	failed verdict = "fail"
)

// A finding is the result of one check. Advice is empty if it passed.
type finding struct {
	Check        string
	Verdict      verdict
	Seen, Advice string
}

func doctor(ctx context.Context, in *invocation) error {
	db, cache, err := in.visit()
	if err != nil {
		return err
	}
	defer db.Close()

	var findings []finding
	if s, err := cache.Status(ctx); err != nil {
		findings = []finding{{"database", failed, redact(err.Error(), in.dsn),
			"Check the DSN, and that the account may open a few connections besides the application's."}}
	} else {
		findings = slices.Concat(checkHealth(s), checkRedis(s), checkRelations(ctx, db, cache, drivers[in.driver].relations))
	}

	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "%-5s %-12s %s\n", f.Verdict, f.Check, f.Seen)
		if f.Advice != "" {
			fmt.Fprintf(&text, "%-18s %s\n", "", f.Advice)
		}
	}
	if err := in.print(findings, text.String()); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(f finding) bool { return f.Verdict == failed }) {
		return errors.New("a check has failed")
	}
	return nil
}

func checkHealth(s *cachedsql.Status) []finding {
	findings := []finding{{"database", passed, "It is within reach.", ""}}
	for _, problem := range s.Problems {
		findings = append(findings, finding{"health", failed, problem, ""})
	}
	return findings
}

func checkRedis(s *cachedsql.Status) []finding {
	r := s.Redis
	switch {
	case s.Log == "process":
		return []finding{{"redis", warned, "The DSN has no cache_redis, so one process at a time can cache.",
			"That suits a single process. With more, set the same cache_redis in all of them."}}
	case r == nil:
		return nil
	}
	findings := []finding{{"redis", passed, fmt.Sprintf("%s, used by %d of this database's processes.", r.Version, s.Processes), ""}}
	if len(r.Denied) > 0 {
		findings[0] = finding{"redis", failed, "The account may not run " + strings.Join(r.Denied, " or ") + ", so entries are not shared.",
			"Allow +get +set on the keys under cache_prefix."}
	}

	// Leases last four round trips, up to 10 ms, and reads give up on Redis after 80 ms.
	const slow, useless = 2500 * time.Microsecond, 40 * time.Millisecond
	trip := finding{"round trip", passed, fmt.Sprintf("%v to Redis.", r.RoundTrip.Round(time.Microsecond)), ""}
	if r.RoundTrip > useless {
		trip.Verdict, trip.Advice = failed, "Reads will give up on Redis. Move it next to the application."
	} else if r.RoundTrip > slow {
		trip.Verdict, trip.Advice = warned, "Every write waits for a round trip, and many hits will too. Move Redis next to the application."
	}

	memory := finding{"memory", passed, fmt.Sprintf("%d of %d MiB used, maxmemory-policy %s.", r.UsedBytes>>20, r.MaxBytes>>20, r.Policy), ""}
	switch {
	case r.MaxBytes == 0:
		memory = finding{"memory", warned, fmt.Sprintf("%d MiB used, with no maxmemory.", r.UsedBytes>>20),
			"Only their TTL bounds the entries. Set maxmemory, with maxmemory-policy volatile-lru."}
	case r.Policy == "noeviction":
		memory.Verdict, memory.Advice = warned, "Once Redis is full, caching stops. Set maxmemory-policy to volatile-lru."
	case strings.HasSuffix(r.Policy, "random"):
		memory.Verdict, memory.Advice = warned, "Redis may evict the log, which voids every entry. Set maxmemory-policy to volatile-lru."
	case r.EvictedKeys > 0 && r.UsedBytes > r.MaxBytes/10*9:
		memory.Verdict, memory.Advice = warned, fmt.Sprintf("Redis is full and has evicted %d keys. Raise maxmemory.", r.EvictedKeys)
	}
	return append(findings, trip, memory)
}
