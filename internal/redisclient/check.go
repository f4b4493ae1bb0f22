package redisclient

import (
	"errors"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"
)

var (
	errReplicaReads = errors.New("a Redis client that reads from replicas (ReadOnly, ReplicaOnly, RouteByLatency, " +
		"RouteRandomly) can miss invalidations; use one that reads from the primary")
	errRing = errors.New("a go-redis Ring cannot hold the log, since each process moves keys between shards by " +
		"itself; use a standalone, Sentinel or Cluster client")
	errMultiDB = errors.New("a go-redis MultiDBClient cannot hold the log, since each process fails over by itself; " +
		"use a standalone, Sentinel or Cluster client")
	errUnknownClient = errors.New("cannot tell whether this kind of go-redis client can hold the log; " +
		"pass a standalone, Sentinel or Cluster client itself")
)

// Check refuses a client or a URL that cannot hold the log. Either may be absent. It dials nothing.
func Check(client redis.UniversalClient, url string) error {
	err := checkClient(reflect.ValueOf(client))
	if err == nil && url != "" {
		_, err = Parse(url)
	}
	return err
}

// checkClient uses reflection because the real client may be inside an AutoPipeliner or embedded in a struct, and
// neither has a method that returns it. Any part of go-redis that is not as this function expects is refused, so a
// new release of go-redis cannot turn the check off.
func checkClient(v reflect.Value) error {
	v = indirect(v)
	if v.Kind() != reflect.Struct {
		return nil
	}
	switch v.Type() {
	case reflect.TypeFor[redis.Client]():
		return nil
	case reflect.TypeFor[redis.Ring]():
		return errRing
	case reflect.TypeFor[redis.MultiDBClient]():
		return errMultiDB
	case reflect.TypeFor[redis.ClusterClient]():
		if !v.CanAddr() {
			return errUnknownClient
		}
		// Value.Interface would panic for a client that was reached through a private field.
		o := (*redis.ClusterClient)(v.Addr().UnsafePointer()).Options()
		return checkRouting(o.ReadOnly, o.RouteByLatency, o.RouteRandomly)
	case reflect.TypeFor[redis.AutoPipeliner]():
		return checkPipeliner(v)
	}
	if v.Type().PkgPath() == reflect.TypeFor[redis.Client]().PkgPath() {
		return errUnknownClient
	}
	for field, value := range v.Fields() {
		if field.Anonymous && runsScripts(field.Type) {
			if err := checkClient(value); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPipeliner checks the client that an AutoPipeliner keeps in a private field.
func checkPipeliner(v reflect.Value) error {
	inner := indirect(v.FieldByName("pipeliner"))
	if inner.Kind() != reflect.Struct || !runsScripts(inner.Type()) {
		return errUnknownClient
	}
	return checkClient(inner)
}

// checkRouting refuses a client that has any of the options that send reads to replicas.
func checkRouting(toReplicas ...bool) error {
	if slices.Contains(toReplicas, true) {
		return errReplicaReads
	}
	return nil
}

// indirect follows pointers and interfaces. A nil one gives the zero Value.
func indirect(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// runsScripts reports whether a struct that embeds t gets from it the methods that the log is reached by.
func runsScripts(t reflect.Type) bool {
	scripter := reflect.TypeFor[redis.Scripter]()
	return t.Implements(scripter) || reflect.PointerTo(t).Implements(scripter)
}
