package cachedsql

import (
	"context"
	"fmt"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/engine"
)

// Status is the state of what the processes on a database share.
type Status struct {
	// Problems has all that keeps results from being cached just now, each with what to do. It is empty if
	// the cache is healthy.
	Problems []string
	Mode     Mode
	// Log says where writes are recorded: "redis", or "process" without Redis, or "embedded" for SQLite.
	Log string

	// Epoch changes whenever the log is lost, and Position counts the records since. They and the counts of
	// writes are zero if the log is out of reach, as another process's own is.
	Epoch    string
	Position uint64
	// Processes counts the handles that have used the log in the last ten seconds. Without Redis it is 1 if the
	// database has an owner.
	Processes int
	// OpenWrites counts the writes that have been announced and are not over, and OldestWrite is the time since
	// the oldest was last announced. HeldTables counts the tables left uncached because writes outweigh reads.
	OpenWrites  int
	OldestWrite time.Duration
	HeldTables  int

	// Fence is set while a process that cannot reach the log is writing. Owned is set while a process without
	// Redis has the database's owner lock.
	Fence, Owned bool
	// Redis is nil without Redis, or if it is out of reach.
	Redis *RedisStatus
}

// RedisStatus describes the server that holds the log.
type RedisStatus struct {
	Version   string
	RoundTrip time.Duration
	// Policy is maxmemory-policy. MaxBytes is zero without a limit.
	Policy                           string
	UsedBytes, MaxBytes, EvictedKeys int64
	// Denied has the commands for shared entries that the account may not run. Redis 6 does not tell.
	Denied []string
}

// Status asks Redis and, on a connection opened for the purpose, the database. It fails if the database is out of
// reach; trouble with Redis is among the Problems.
func (c *Cache) Status(ctx context.Context) (*Status, error) {
	state, err := c.engine.Status(ctx)
	if err != nil {
		return nil, err
	}
	log := &state.Log
	s := &Status{
		Problems: c.problems(&state), Mode: c.opts.Mode, Position: log.Head.Position, Processes: log.Processes,
		OpenWrites: log.Opens, OldestWrite: log.Oldest, HeldTables: log.Standing, Fence: state.Fence, Owned: state.Owned,
	}
	if log.Err == nil {
		s.Epoch = fmt.Sprintf("%016x", log.Head.Epoch)
	}
	switch {
	case state.Embedded:
		s.Log = "embedded"
		s.Processes = 1
	case state.HasRedis:
		s.Log = "redis"
		if server := log.Server; log.Err == nil {
			s.Redis = &RedisStatus{server.Version, log.RoundTrip, server.Policy, server.UsedBytes, server.MaxBytes, server.Evicted, server.Denied}
		}
	default:
		s.Log = "process"
		if state.Owned {
			s.Processes = 1
		}
	}
	return s, nil
}

func (c *Cache) problems(state *engine.Status) (problems []string) {
	log := &state.Log
	// A guest leaves the owner lock to the application, so it is no problem that someone else has it.
	guestOfOwner := log.Owned && c.opts.Guest
	if log.Err != nil && !guestOfOwner {
		problems = append(problems, fmt.Sprintf("Nothing is cached: %s (%v).", log.Advice, log.Err))
	}
	switch {
	case state.Fence:
		problems = append(problems, "Nothing is cached while the fence is up: a process that has no cache_redis, or cannot reach it, is writing. Its own log says which.")
	case log.Settling > time.Second/4: // A new log's short pause is over before anyone could act on it.
		problems = append(problems, "Caching resumes in a few seconds: the log was lost, or the fence has just been up.")
	}
	if state.HasRedis && state.Owned {
		problems = append(problems, "A process without cache_redis is caching this database, and misses the writes of all others. Give it the same cache_redis.")
	}
	if state.Unsafe != bypass.None {
		problems = append(problems, state.Unsafe.Explain().String())
	}
	return problems
}
