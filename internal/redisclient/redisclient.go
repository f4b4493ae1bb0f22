// Package redisclient makes and checks the go-redis clients that hold the log.
package redisclient

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Form describes the URLs that Parse takes.
const Form = "a URL such as redis://user:password@host:6379/0, rediss://host, unix:///path, " +
	"redis+cluster://host:6379?addr=host2:6379 or redis+sentinel://host:26379?master_name=name, " +
	"with only the query parameters that go-redis knows"

var errReplicaReads = errors.New("a Redis client that reads from replicas (ReadOnly, ReplicaOnly, RouteByLatency, " +
	"RouteRandomly) can miss invalidations; use one that reads from the primary")

// Check refuses a client or a URL that cannot hold the log. It dials nothing.
func Check(client redis.UniversalClient, url string) error {
	if err := checkClient(reflect.ValueOf(client)); err != nil {
		return err
	}
	if url == "" {
		return nil
	}
	_, err := Parse(url)
	return err
}

// checkClient looks through AutoPipeliners and structs that embed a client, neither of which need give it up.
func checkClient(v reflect.Value) error {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return nil
	}
	switch v.Type() {
	case reflect.TypeFor[redis.Client]():
	case reflect.TypeFor[redis.Ring]():
		return errors.New("a go-redis Ring cannot hold the log, since each process moves keys between shards by " +
			"itself; use a standalone, Sentinel or Cluster client")
	case reflect.TypeFor[redis.MultiDBClient]():
		return errors.New("a go-redis MultiDBClient cannot hold the log, since each process fails over by itself; " +
			"use a standalone, Sentinel or Cluster client")
	case reflect.TypeFor[redis.ClusterClient]():
		if v.CanAddr() && (*redis.ClusterClient)(v.Addr().UnsafePointer()).Options().ReadOnly {
			return errReplicaReads
		}
	case reflect.TypeFor[redis.AutoPipeliner]():
		return checkClient(v.FieldByName("pipeliner"))
	default:
		for field, value := range v.Fields() {
			if field.Anonymous && field.Type.Implements(reflect.TypeFor[redis.Cmdable]()) {
				if err := checkClient(value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Parse returns a function that makes the client. The client gives up quickly, since the database is
// there to fall back on.
func Parse(url string) (func() redis.UniversalClient, error) {
	const timeout, noRetry = time.Second, -1
	// The parser's errors may quote the URL, and so a password.
	malformed := errors.New("cache_redis (Options.RedisURL) must be " + Form)
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	scheme, rest, _ := strings.Cut(url, "://")
	scheme, topology, _ := strings.Cut(scheme, "+")
	url = scheme + "://" + rest
	switch topology {
	case "":
		o, err := redis.ParseURL(url)
		if err != nil {
			return nil, malformed
		}
		o.DialTimeout, o.DialerRetries, o.MaxRetries = cmp.Or(o.DialTimeout, timeout), 1, cmp.Or(o.MaxRetries, 1)
		o.ReadTimeout, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = cmp.Or(o.ReadTimeout, timeout), true, quiet
		return func() redis.UniversalClient { return redis.NewClient(o) }, nil
	case "cluster":
		o, err := redis.ParseClusterURL(url)
		if err != nil {
			return nil, malformed
		}
		if o.ReadOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errReplicaReads
		}
		o.DialTimeout, o.DialerRetries, o.MaxRetries = cmp.Or(o.DialTimeout, timeout), 1, cmp.Or(o.MaxRetries, noRetry)
		o.ReadTimeout, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = cmp.Or(o.ReadTimeout, timeout), true, quiet
		return func() redis.UniversalClient { return redis.NewClusterClient(o) }, nil
	case "sentinel":
		o, err := redis.ParseFailoverURL(url)
		if err != nil || o.MasterName == "" {
			return nil, malformed
		}
		if o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errReplicaReads
		}
		o.DialTimeout, o.DialerRetries, o.MaxRetries = cmp.Or(o.DialTimeout, timeout), 1, cmp.Or(o.MaxRetries, 1)
		o.ReadTimeout, o.ContextTimeoutEnabled = cmp.Or(o.ReadTimeout, timeout), true
		return func() redis.UniversalClient { return redis.NewFailoverClient(o) }, nil
	}
	return nil, malformed
}
