package cachedsql

import (
	"errors"

	"github.com/cachedsql/cachedsql/internal/feed"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Feed is for package follow. It dials nothing.
func (c *Connector) Feed() (*feed.Target, error) {
	cache := c.cache
	target := &feed.Target{Dialect: cache.dialect, Inner: cache.inner, Logger: cache.opts.Logger, Close: func() error { return nil }}
	client := cache.opts.Redis
	if cache.opts.RedisURL != "" {
		newClient, _ := parseRedisURL(cache.opts.RedisURL) // The options have been checked.
		client = newClient()
		target.Close = client.Close
	}
	if client == nil {
		return nil, errors.New("cachedsql: the follower reports through Redis; give it the application's cache_redis and cache_prefix")
	}
	target.Log = invalidate.NewAppender(client, cache.opts.logKey())
	return target, nil
}

func (o *Options) logKey() string { return o.Prefix + ":log" }
