package main

import (
	"context"
	"errors"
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
	run:     doctor,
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
	db, cache, err := in.open()
	if err != nil {
		return err
	}
	var findings []finding
	s, err := cache.Status(ctx)
	if err != nil {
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

	return append(findings, checkRoundTrip(r.RoundTrip), checkMemory(s))
}

func checkRoundTrip(roundTrip time.Duration) finding {
	// Leases last four round trips, up to 10 ms, and reads give up on Redis after 80 ms.
	const slow, useless = 2500 * time.Microsecond, 40 * time.Millisecond
	seen := fmt.Sprintf("%v to Redis.", roundTrip.Round(time.Microsecond))
	switch {
	case roundTrip > useless:
		return finding{"round trip", failed, seen, "Reads will give up on Redis. Move it next to the application."}
	case roundTrip > slow:
		return finding{"round trip", warned, seen, "Every write waits for a round trip, and many hits will too. Move Redis next to the application."}
	}
	return finding{"round trip", passed, seen, ""}
}

func checkMemory(s *cachedsql.Status) finding {
	r := s.Redis
	seen := fmt.Sprintf("%d of %d MiB used, maxmemory-policy %s.", r.UsedBytes>>20, r.MaxBytes>>20, r.Policy)
	var advice string
	switch {
	case r.MaxBytes == 0:
		seen = fmt.Sprintf("%d MiB used, with no maxmemory.", r.UsedBytes>>20)
		advice = "Only their TTL bounds the entries. Set maxmemory, with maxmemory-policy volatile-lru."
	case r.Policy == "noeviction":
		advice = "Once Redis is full, caching stops. Set maxmemory-policy to volatile-lru."
	case strings.HasSuffix(r.Policy, "random"):
		advice = "Redis may evict the log, which invalidates every entry. Set maxmemory-policy to volatile-lru."
	case r.EvictedKeys > 0 && r.UsedBytes > r.MaxBytes/10*9:
		advice = fmt.Sprintf("Redis is full and has evicted %d keys. Raise maxmemory.", r.EvictedKeys)
	default:
		return finding{"memory", passed, seen, ""}
	}
	return finding{"memory", warned, seen, advice}
}
