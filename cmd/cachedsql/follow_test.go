package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// interrupter ends a command once it has logged a text.
type interrupter struct {
	text   string
	cancel context.CancelFunc
}

func (i interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), i.text) {
		i.cancel()
	}
	return len(p), nil
}

func TestFollowNamesTheFixAndThenRunsUntilInterrupted(t *testing.T) {
	d := testenv.StartPostgreSQL(t, "-c", "wal_level=logical").NewDatabase(t)
	args := []string{"follow", "--driver", d.Cached, "--publication", "Our's", "--json", "--dsn"}
	cli(t, append(args, d.DSN)...).want(t, exitFailure, "cache_redis")

	args = append(args, d.With(testenv.OnRedis(t)...))
	const fix = `CREATE PUBLICATION "Our's" FOR ALL TABLES`
	cli(t, args...).want(t, exitFailure, fix)
	d.Exec(t, fix)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if code := run(ctx, args, io.Discard, interrupter{`"msg":"cachedsql: following`, cancel}); code != 0 || ctx.Err() == nil {
		t.Errorf("exit code %d, interrupted: %v", code, ctx.Err())
	}
}
