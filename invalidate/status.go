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
	// Err is why the log is out of reach, and Advice what to do about it. If it is set, the rest is not.
	Err    error
	Advice string
	// Owned says that Err is only that another process has the owner lock.
	Owned bool

	Head Stamp
	// Settling is how long the log stays untrusted, after its own loss or after a fence.
	Settling time.Duration
	// Opens counts the open writes of all processes, apart from the Standing ones. Oldest is the time since the
	// oldest of them was last announced.
	Opens, Standing int
	Oldest          time.Duration

	// The rest is for a log in Redis. Processes counts those that have lately used it for this database.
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
	r := t.join()
	if err := t.pause(ctx, r.done, t.life.Done()); err != nil {
		t.mu.Unlock()
		return Status{}, err
	}
	s, now := t.status(r), t.anchor.now
	t.mu.Unlock()

	if shared, ok := t.log.(*redisLog); ok && s.Err == nil {
		if err := shared.inspect(ctx, now, &s); ctx.Err() != nil {
			return Status{}, ctx.Err()
		} else if err != nil {
			return t.outage(err), nil
		}
	}
	return s, nil
}

func (t *Tracker) outage(err error) Status {
	advice, _ := t.advise(err)
	return Status{Err: err, Advice: advice, Owned: errors.Is(err, errNotOwner)}
}

func (t *Tracker) status(r *round) Status {
	if t.down != nil {
		return t.outage(t.down)
	}
	s := Status{Head: t.view.cursor, Settling: max(r.trustedFrom-clock.Now(), 0)}
	for _, open := range t.view.opens {
		if open.standing {
			s.Standing++
		} else {
			s.Opens++
			s.Oldest = max(s.Oldest, time.Duration(t.anchor.now-open.at))
		}
	}
	return s
}

func (l *redisLog) inspect(ctx context.Context, now logTime, s *Status) error {
	// The first call may have to load the script, and any one may be held up.
	const calls = 3
	var parts []any
	for i := range calls {
		sent := clock.Now()
		var err error
		if parts, err = statusScript.Run(ctx, l.client, l.keys, l.database, time.Duration(now).Microseconds()).Slice(); err != nil {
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

// InvalidateByFence voids the entries of every process on the database, whichever log it follows.
func (t *Tracker) InvalidateByFence(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fencing++
	defer func() { t.fencing-- }()
	for began := clock.Now(); ; {
		pending, err := t.behind([]string{""}, began)
		if pending == nil || err != nil {
			return err
		}
		if err := t.pause(ctx, pending, nil); err != nil {
			return err
		}
	}
}
