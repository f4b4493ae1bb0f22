package memcached_test

import (
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/store"
	"github.com/cachedsql/cachedsql/store/memcached"
	"github.com/cachedsql/cachedsql/store/storetest"
)

func start(t *testing.T) *testenv.Process {
	return testenv.Start(t, "memcached", func(_, port string) []string { return []string{"-l", "127.0.0.1", "-p", port, "-t", "1"} })
}

func open(t *testing.T, servers ...string) store.Store {
	t.Parallel()
	s, closeAll := memcached.New(servers...)
	t.Cleanup(func() { _ = closeAll() })
	return s
}

func TestOneServerConforms(t *testing.T) { storetest.Run(t, open(t, start(t).Addr)) }

func TestSeveralServersConform(t *testing.T) { storetest.Run(t, open(t, start(t).Addr, start(t).Addr)) }

func TestLongTTLIsNotTakenForADate(t *testing.T) {
	s := open(t, start(t).Addr)
	for _, ttl := range []time.Duration{30 * 24 * time.Hour, 31 * 24 * time.Hour, math.MaxInt64} {
		if err := s.Set(t.Context(), "k", []byte("v"), ttl); err != nil {
			t.Fatal(err)
		}
		if got, err := s.Get(t.Context(), "k"); string(got) != "v" {
			t.Errorf("with a TTL of %v: %q, %v", ttl, got, err)
		}
	}
}

func TestConnectionsAreBoundedAndReplacedTogether(t *testing.T) {
	proxy := testenv.NewProxy(t, start(t).Addr)
	s := open(t, proxy.Addr)
	proxy.Delay(2 * time.Millisecond)
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			if _, err := s.Get(t.Context(), fmt.Sprint(i)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if _, total := proxy.Connections(); total < 2 || total > 16 {
		t.Errorf("200 callers made %d connections", total)
	}

	proxy.Cut()
	proxy.Heal()
	_, _ = s.Get(t.Context(), "k") // This one finds out.
	if _, err := s.Get(t.Context(), "k"); err != nil {
		t.Errorf("the second call after the connections broke: %v", err)
	}
}
