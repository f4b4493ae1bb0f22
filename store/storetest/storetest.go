// Package storetest checks that a store.Store keeps its contract.
package storetest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/store"
)

// Run tests s, which must have room for a megabyte. It uses keys of its own, which expire within a minute.
func Run(t *testing.T, s store.Store) {
	for _, test := range []struct {
		name string
		run  func(checker)
	}{
		{"ValuesComeBackExactly", valuesComeBackExactly},
		{"AnyTextIsAKey", anyTextIsAKey},
		{"DeleteMakesAMiss", deleteMakesAMiss},
		{"OneAddWins", oneAddWins},
		{"KeysExpire", keysExpire},
		{"TTLMustBePositive", ttlMustBePositive},
		{"ConcurrentGetsKeepToTheirKeys", concurrentGetsKeepToTheirKeys},
		{"GetManyIsGetForEachKey", getManyIsGetForEachKey},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(checker{t, s, "storetest:" + rand.Text()}) })
	}
}

type checker struct {
	*testing.T
	store store.Store
	key   string
}

func (c checker) ok(err error) {
	c.Helper()
	if err != nil {
		c.Error(err)
	}
}

func (c checker) get(key string) []byte {
	c.Helper()
	value, err := c.store.Get(c.Context(), key)
	c.ok(err)
	return value
}

// expect takes nil for a miss.
func (c checker) expect(key string, want []byte) {
	c.Helper()
	if got := c.get(key); !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		c.Errorf("%s has %.40q (miss: %t), want %.40q (miss: %t)", key, got, got == nil, want, want == nil)
	}
}

func valuesComeBackExactly(c checker) {
	for _, value := range [][]byte{[]byte("a"), {}, bytes.Repeat([]byte("\x00\xff\r\n"), 1<<16)} {
		lent := bytes.Clone(value)
		c.ok(c.store.Set(c.Context(), c.key, lent, time.Minute))
		clear(lent)
		c.expect(c.key, value)
	}
}

// anyTextIsAKey matters because each key starts with a prefix of the user's choice.
func anyTextIsAKey(c checker) {
	long := strings.Repeat("k", 300)
	endings := []string{" a", "\r\nb", "\x00é", long + "1", long + "2"}
	for _, ending := range endings {
		c.ok(c.store.Set(c.Context(), c.key+ending, []byte(ending), time.Minute))
	}
	for _, ending := range endings {
		c.expect(c.key+ending, []byte(ending))
	}
}

func deleteMakesAMiss(c checker) {
	c.expect(c.key, nil)
	c.ok(c.store.Delete(c.Context(), c.key))
	c.ok(c.store.Set(c.Context(), c.key, []byte("a"), time.Minute))
	c.ok(c.store.Delete(c.Context(), c.key))
	c.expect(c.key, nil)
}

func oneAddWins(c checker) {
	var wins atomic.Int32
	var wg sync.WaitGroup
	for i := range byte(8) {
		wg.Go(func() {
			added, err := c.store.Add(c.Context(), c.key, []byte{i}, time.Minute)
			c.ok(err)
			if added {
				wins.Add(1)
				c.expect(c.key, []byte{i})
			}
		})
	}
	wg.Wait()
	if wins.Load() != 1 {
		c.Errorf("%d Adds won", wins.Load())
	}
}

// keysExpire asks for a TTL that rounds to zero in any store's unit, where zero often means for ever.
func keysExpire(c checker) {
	c.ok(c.store.Set(c.Context(), c.key+"set", []byte("a"), time.Microsecond))
	_, err := c.store.Add(c.Context(), c.key+"add", []byte("a"), time.Microsecond)
	c.ok(err)
	deadline := time.Now().Add(10 * time.Second)
	for c.get(c.key+"set") != nil || c.get(c.key+"add") != nil {
		if time.Now().After(deadline) {
			c.Fatal("a key outlived its TTL by ten seconds")
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func ttlMustBePositive(c checker) {
	for _, ttl := range []time.Duration{0, -1} {
		_, err := c.store.Add(c.Context(), c.key, []byte("a"), ttl)
		if err == nil || c.store.Set(c.Context(), c.key, []byte("a"), ttl) == nil {
			c.Errorf("a TTL of %v was accepted", ttl)
		}
	}
	c.expect(c.key, nil)
}

func concurrentGetsKeepToTheirKeys(c checker) {
	var wg sync.WaitGroup
	for i := range 32 {
		key := fmt.Sprint(c.key, i)
		var want []byte
		if i%4 != 0 {
			want = []byte(key)
			c.ok(c.store.Set(c.Context(), key, want, time.Minute))
		}
		wg.Go(func() {
			for range 30 {
				c.expect(key, want)
			}
		})
	}
	wg.Wait()
}

func getManyIsGetForEachKey(c checker) {
	batcher, ok := c.store.(store.Batcher)
	if !ok {
		return
	}
	keys, want := []string{c.key + "a", c.key + "b", c.key + "c", c.key + "d"}, [][]byte{nil, []byte("b"), {}, make([]byte, 1<<16)}
	for i, key := range keys[1:] {
		c.ok(c.store.Set(c.Context(), key, want[i+1], time.Minute))
	}
	if got, err := batcher.GetMany(c.Context(), keys); err != nil || !reflect.DeepEqual(got, want) {
		c.Errorf("got %.40q, %v", got, err)
	}
}
