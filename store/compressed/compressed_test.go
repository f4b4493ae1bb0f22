package compressed_test

import (
	"bytes"
	"crypto/rand"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/store"
	"github.com/cachedsql/cachedsql/store/compressed"
	"github.com/cachedsql/cachedsql/store/storetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func plainStore(t testing.TB) store.Store {
	client := redis.NewClient(&redis.Options{Addr: testenv.Redis(t).Addr})
	t.Cleanup(func() { _ = client.Close() })
	return store.Redis(client)
}

// transfer stores a value through one Store and reads it through another.
func transfer(t testing.TB, in, out store.Store, value []byte) []byte {
	if err := in.Set(t.Context(), "k", value, time.Minute); err != nil {
		t.Fatal(err)
	}
	return testenv.Must(out.Get(t.Context(), "k"))
}

func entry(rows int) []byte {
	e := codec.Entry{Result: codec.Result{Columns: make([]codec.Column, 4)}}
	for i := range int64(rows) {
		e.Result.Cells = append(e.Result.Cells, []driver.Value{
			i, rand.Text()[:10] + "@example.com", fmt.Sprintf("Order %d was sent to the depot at gate %d", i*7919, i%13), time.Unix(1e9+i*977, 0).UTC(),
		}...)
	}
	return testenv.Must(codec.Encode("k", &e))
}

func TestShardsConformAndStayShards(t *testing.T) {
	s := compressed.Store(store.Shard(map[string]store.Store{"a": plainStore(t), "b": plainStore(t)}))
	storetest.Run(t, s.(*store.Shards))
}

func TestOnlyValuesThatGainAreCompressed(t *testing.T) {
	plain := plainStore(t)
	s := compressed.Store(plain)
	noise := make([]byte, 1<<14)
	testenv.Must(rand.Read(noise[1:]))
	for name, test := range map[string]struct {
		value   []byte
		changed bool
	}{"small": {entry(5), false}, "large": {entry(500), true}, "noise": {noise, false}, "marked": {[]byte("\xc1a"), true}} {
		if changed := !bytes.Equal(transfer(t, s, plain, test.value), test.value); changed != test.changed {
			t.Errorf("%s: compressed: %t", name, changed)
		}
		if !bytes.Equal(transfer(t, s, s, test.value), test.value) {
			t.Errorf("%s did not come back", name)
		}
	}
}

func TestAnotherFormatIsAMiss(t *testing.T) {
	plain, large := plainStore(t), entry(500)
	s := compressed.Store(plain)
	packed := transfer(t, s, plain, large)
	if _, err := codec.Decode("k", packed); err == nil || len(packed) > len(large)*2/3 {
		t.Errorf("%d of %d bytes, decoded with %v", len(packed), len(large), err)
	}
	for _, damaged := range [][]byte{packed[:1], packed[:len(packed)/2], []byte("\xc1\xff\xff\xff\xff\x0f")} {
		if got := transfer(t, plain, s, damaged); got != nil {
			t.Errorf("%.20q gave %.20q", damaged, got)
		}
	}
}

// BenchmarkGet reads from a Redis on loopback. Compression pays on a link where the bytes saved take longer than
// the time added.
func BenchmarkGet(b *testing.B) {
	plain := plainStore(b)
	for _, rows := range []int{70, 1000, 7000} {
		for i, s := range []store.Store{plain, compressed.Store(plain)} {
			b.Run(fmt.Sprint(rows, "rows/", []string{"plain", "compressed"}[i]), func(b *testing.B) {
				stored := len(transfer(b, s, plain, entry(rows)))
				for b.Loop() {
					testenv.Must(s.Get(b.Context(), "k"))
				}
				b.ReportMetric(float64(stored), "stored-B")
			})
		}
	}
}
