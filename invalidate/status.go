package invalidate

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/clock"
)

//go:embed status.lua
var statusSource string

var statusScript = redis.NewScript(statusSource)

// Status is the state of the log as of one exchange.
type Status struct {
	// Err is why the log is out of reach, and Advice what to do about it. If it is set, the other fields are not.
	Err    error
	Advice string
	// Owned says that Err is only that another process has the owner lock.
	Owned bool

	// Head is the position of the last record.
	Head Stamp
	// Settling is how long the log stays untrusted, after its own loss or after a fence.
	Settling time.Duration
	// Opens counts the open writes of all processes, apart from the Standing ones. Oldest is the time since the
	// oldest of them was last announced.
	Opens, Standing int
	Oldest          time.Duration

	// The remaining fields are for a log in Redis. Processes counts those that have lately used it for this database.
	Processes int
	RoundTrip time.Duration
	Server    Server
}

// Server describes the Redis server that holds the log.
type Server struct {
	Version, Policy              string
	UsedBytes, MaxBytes, Evicted int64
	// Denied has the commands for shared entries that the account may not run, where the server can tell.
	Denied []string
}

// Status makes an exchange that asks for nothing, and reports what it shows. It fails only if ctx ends.
func (t *Tracker) Status(ctx context.Context) (Status, error) {
	t.mu.Lock()
	e := t.join()
	if err := t.waitUnlocked(ctx, e.done, t.lifetime.Done()); err != nil {
		t.mu.Unlock()
		return Status{}, err
	}
	now, failure := t.logClock.reading, t.outage.err
	s := Status{Head: t.view.cursor, Settling: max(e.trustedFrom-clock.Now(), 0)}
	for _, open := range t.view.opens {
		if open.standing {
			s.Standing++
		} else {
			s.Opens++
			s.Oldest = max(s.Oldest, time.Duration(now-open.at))
		}
	}
	t.mu.Unlock()

	if shared, ok := t.log.(*redisLog); ok && failure == nil {
		failure = shared.inspect(ctx, now, &s)
	}
	if failure != nil {
		advice, _ := t.advise(failure)
		s = Status{Err: failure, Advice: advice, Owned: errors.Is(failure, errNotOwner)}
	}
	return s, ctx.Err()
}

// inspect fills in the part of a Status that is about Redis.
func (l *redisLog) inspect(ctx context.Context, now logTime, s *Status) (err error) {
	// The round trip is the fastest of a few, since the first call may have to load the script and any may be held up.
	const calls = 3
	var parts []any
	for i := range calls {
		sent := clock.Now()
		parts, err = statusScript.Run(ctx, l.client, l.keys, l.database, now.microseconds()).Slice()
		if err != nil {
			return err
		}
		if took := clock.Now() - sent; i == 0 || took < s.RoundTrip {
			s.RoundTrip = took
		}
	}
	d := decoder{rest: parts}
	processes, info, denied := d.integer(), take[string](&d), take[string](&d)
	if err := d.finish(); err != nil {
		return err
	}

	fields := map[string]string{}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(fields[name], 10, 64) // Some hosted servers leave fields out.
		return n
	}
	s.Processes = int(processes)
	s.Server = Server{
		Version: "Redis " + fields["redis_version"], Policy: fields["maxmemory_policy"], Denied: strings.Fields(denied),
		UsedBytes: number("used_memory"), MaxBytes: number("maxmemory"), Evicted: number("evicted_keys"),
	}
	if version := fields["valkey_version"]; version != "" {
		s.Server.Version = "Valkey " + version
	}
	return nil
}
