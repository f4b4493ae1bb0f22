// Package redisclient makes and checks the go-redis clients that hold the log.
package redisclient

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Form describes the URLs that Parse takes.
const Form = "a URL such as redis://user:password@host:6379/0, rediss://host, unix:///path, " +
	"redis+cluster://host:6379?addr=host2:6379 or redis+sentinel://host:26379?master_name=name, " +
	"with only the query parameters that go-redis knows"

// errMalformed replaces the errors of go-redis's parsers, which may quote the URL, and so a password.
var errMalformed = errors.New("cache_redis (Options.RedisURL) must be " + Form)

// Parse checks a URL, and returns a function that makes its client. Spaces around the URL and the letter case of
// its scheme do not matter. Unless the URL says otherwise the client gives up quickly, since the database is there
// to fall back on.
func Parse(url string) (func() redis.UniversalClient, error) {
	const timeout, noRetry = time.Second, -1
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	scheme, rest, ok := strings.Cut(strings.TrimSpace(url), "://")
	if !ok {
		return nil, errMalformed
	}
	scheme, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	url = scheme + "://" + rest
	switch topology {
	case "":
		o, err := redis.ParseURL(url)
		if err != nil {
			return nil, errMalformed
		}
		o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, timeout), cmp.Or(o.ReadTimeout, timeout)
		o.DialerRetries, o.MaxRetries = 1, cmp.Or(o.MaxRetries, 1)
		o.ContextTimeoutEnabled = true
		o.MaintNotificationsConfig = quiet
		return func() redis.UniversalClient { return redis.NewClient(o) }, nil
	case "cluster":
		o, err := redis.ParseClusterURL(url)
		if err != nil {
			return nil, errMalformed
		}
		o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, timeout), cmp.Or(o.ReadTimeout, timeout)
		o.DialerRetries, o.MaxRetries = 1, cmp.Or(o.MaxRetries, noRetry)
		o.ContextTimeoutEnabled = true
		o.MaintNotificationsConfig = quiet
		return func() redis.UniversalClient { return redis.NewClusterClient(o) }, checkRouting(o.ReadOnly, o.RouteByLatency, o.RouteRandomly)
	case "sentinel":
		o, err := redis.ParseFailoverURL(url)
		if err != nil || o.MasterName == "" {
			return nil, errMalformed
		}
		o.DialTimeout, o.ReadTimeout = cmp.Or(o.DialTimeout, timeout), cmp.Or(o.ReadTimeout, timeout)
		o.DialerRetries, o.MaxRetries = 1, cmp.Or(o.MaxRetries, 1)
		o.ContextTimeoutEnabled = true
		return func() redis.UniversalClient { return redis.NewFailoverClient(o) }, checkRouting(o.ReplicaOnly, o.RouteByLatency, o.RouteRandomly)
	}
	return nil, errMalformed
}
