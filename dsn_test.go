package cachedsql

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/dsn"
)

func TestPackageDSNKnowsEveryParameter(t *testing.T) {
	if names := slices.Sorted(maps.Keys(parameters)); !slices.Equal(names, dsn.Names) {
		t.Errorf("the parameters are %v, but dsn.Names is %v", names, dsn.Names)
	}
}

func TestParameterValuesIgnoreCaseExceptInNames(t *testing.T) {
	var o Options
	err := o.apply([]dialect.Param{
		{Name: "cache_mode", Value: "Hinted"}, {Name: "cache_ttl", Value: "30S"}, {Name: "cache_no_polling", Value: "tRUE"},
		{Name: "cache_memory", Value: "1mib"}, {Name: "cache_prefix", Value: "Shop"},
	})
	if err != nil || o.Mode != ModeHinted || o.TTL != 30*time.Second || !o.NoPolling || o.MemoryBytes != 1<<20 || o.Prefix != "Shop" {
		t.Errorf("got %+v, %v", o, err)
	}
}

func TestBadParametersAreRefusedWithoutTheirValues(t *testing.T) {
	for param, want := range map[dialect.Param]string{
		{Name: "cache_ttl", Value: "hunter2"}:    "cache_ttl must be a positive duration",
		{Name: "cache_reddis", Value: "hunter2"}: "unknown DSN parameter cache_reddis;",
		{Name: "cache_redis:redis://:hunter2@r"}: "unknown DSN parameter cache_redis...;",
	} {
		err := new(Options).apply([]dialect.Param{param})
		if !errors.Is(err, ErrInvalidDSN) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: got %v, want %q", param, err, want)
		}
	}
}
