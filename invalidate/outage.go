package invalidate

import (
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// An outage is a time during which the log is out of reach. Reads then go to the database, and writes go behind the
// fence. The tracker's mutex guards it.
type outage struct {
	// err is why the last exchange failed. It is nil while the log is within reach.
	err error
	// logged has the advice that has been logged during this outage.
	logged []string
}

// logOutage logs an outage once, and again for each further cause that has a remedy of its own, because the first
// error is often a timeout that hides the cause.
func (t *Tracker) logOutage(err error) {
	advice, specific := t.advise(err)
	isNews := specific && !slices.Contains(t.outage.logged, advice)
	if t.lifetime.Err() == nil && (t.outage.err == nil || isNews) {
		t.outage.logged = append(t.outage.logged, advice)
		t.config.Logger.Warn("cachedsql: "+advice+"; reads go to the database, and writes go behind a fence there", "error", err)
	}
}

// advise says what to do about a failed exchange, and whether the error has named its cause. It needs no lock.
func (t *Tracker) advise(err error) (advice string, specific bool) {
	switch {
	case errors.Is(err, errNotOwner):
		return "another process is using this database; set cache_redis in all of them to cache in more than one, with cache_mode=off until all have it", true
	case t.logIsLocal():
		return "cannot take the owner lock; check that the database is up and allows this account another connection", false
	case redis.IsAuthError(err):
		return "Redis refuses the login; check the user and password in cache_redis", true
	case redis.IsPermissionError(err), redis.HasErrorPrefix(err, "The user executing the script"), redis.HasErrorPrefix(err, "ACL failure"):
		return "Redis denies a command; the cache needs " + neededCommands, true
	case redis.IsOOMError(err):
		return "Redis is out of memory; raise maxmemory or set maxmemory-policy to volatile-lru", true
	case redis.IsReadOnlyError(err):
		return "the Redis client is talking to a replica; unless a failover is under way, point it at the primary and turn ReplicaOnly off", true
	default:
		return "cannot use the log in Redis; check the server and cache_redis", false
	}
}

// endOutage is called with every reply, before the view has seen it.
func (t *Tracker) endOutage(rep *reply) {
	if t.outage.err != nil {
		t.config.Logger.Info("cachedsql: the log is within reach again; caching resumes in a few seconds")
		t.outage = outage{}
	}
	if epoch := t.view.cursor.Epoch; epoch != 0 && epoch != rep.head.Epoch && !t.logIsLocal() {
		t.config.Logger.Warn("cachedsql: Redis has lost the log, so all entries are invalid; caching resumes in a few seconds. Unless Redis was restarted, flushed or failed over, give it more memory")
	}
}
