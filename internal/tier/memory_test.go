package tier_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachedsql/cachedsql/internal/tier"
)

func newMemory(maxBytes int64) *tier.Memory[string] {
	return tier.NewMemory(maxBytes, func(s string) int { return len(s) }, func(string) time.Duration { return time.Minute })
}

func TestMemoryKeepsReplacesAndDeletes(t *testing.T) {
	m := newMemory(1 << 20)
	defer m.Close()
	m.Set(1, "a")
	m.Set(1, "b")
	if v, ok := m.Get(1); v != "b" || !ok || m.Len() != 1 {
		t.Errorf("got %q, %t among %d", v, ok, m.Len())
	}
	m.Delete(1)
	if _, ok := m.Get(1); ok {
		t.Error("a deleted value came back")
	}
}

func TestMemoryIsBoundedInBytes(t *testing.T) {
	for _, size := range []int{0, 1000} {
		m := newMemory(1 << 16)
		for key := range uint64(5000) {
			m.Set(key, string(make([]byte, size)))
		}
		eventually(t, "the bound holds", func() bool { return m.Bytes() <= 1<<16 && m.Len() > 0 && m.Len()*max(size, 64) <= 1<<16 })
		m.Close()
	}
}

// The bubble also fails the test if Close leaves a goroutine.
func TestMemoryFreesExpiredValuesUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(1 << 20)
		defer m.Close()
		time.Sleep(499 * time.Millisecond)
		m.Set(1, "a")
		time.Sleep(time.Minute)
		if _, ok := m.Get(1); !ok {
			t.Error("dropped before its TTL")
		}
		time.Sleep(5 * time.Second)
		if m.Len() != 0 || m.Bytes() != 0 {
			t.Errorf("still holds %d bytes", m.Bytes())
		}
	})
}

func BenchmarkMemoryGet(b *testing.B) {
	m := newMemory(1 << 20)
	defer m.Close()
	for key := range uint64(1024) {
		m.Set(key, "a")
	}
	for key := uint64(0); b.Loop(); key++ {
		m.Get(key % 1024)
	}
}

func TestAValueThatIsReadOftenIsStillReplacedAndDeleted(t *testing.T) {
	m := tier.NewMemory(1<<20, func(int) int { return 8 }, func(int) time.Duration { return time.Hour })
	defer m.Close()
	for want := range 3 {
		m.Set(7, want)
		for range 2000 {
			if got, ok := m.Get(7); !ok || got != want {
				t.Fatalf("got %d, %v; want %d", got, ok, want)
			}
		}
	}
	m.Delete(7)
	if _, ok := m.Get(7); ok {
		t.Error("a deleted value is still there")
	}
}
