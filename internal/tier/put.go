package tier

import (
	"context"
	"time"
)

const (
	maxQueuedPuts = 2048
	maxSetters    = 8
	// maxPutBytes bounds the encoded values that wait for the Store. A larger value is accepted only if it is alone.
	maxPutBytes = 16 << 20
)

// Put stores what encode returns, in the background, and never waits. It drops the value if encode fails, the
// Store is down or too much is queued. Either way it then calls done, if that is not nil.
func (g *Guard) Put(key string, ttl time.Duration, encode func() ([]byte, error), done func()) {
	if done == nil {
		done = func() {}
	}
	write := func(up *uptime) {
		defer done()
		g.put(up, key, ttl, encode)
	}
	if ttl <= 0 || !g.startWrite(write) {
		done()
	}
}

// put encodes the value before it waits for the Store, so that what piles up behind a slow Store has a known size.
func (g *Guard) put(up *uptime, key string, ttl time.Duration, encode func() ([]byte, error)) {
	if err := g.encoding.Acquire(up, 1); err != nil {
		return
	}
	value, err := encode()
	g.encoding.Release(1)
	if err != nil {
		return
	}

	size := min(int64(len(value)), maxPutBytes)
	if !g.putBytes.TryAcquire(size) {
		g.faults.Add(1)
		return
	}
	defer g.putBytes.Release(size)

	err = g.callInTurn(up, func(ctx context.Context) error { return g.store.Set(ctx, key, value, ttl) })
	if err != nil && up.Err() == nil {
		g.faults.Add(1)
		// A full or read-only Store still serves reads. Only a Get can tell that from an outage.
		g.Get(up, key)
	}
}

// startWrite runs write in the background. It reports false if the breaker is open or too many writes are waiting.
func (g *Guard) startWrite(write func(*uptime)) bool {
	up := g.uptime.Load()
	if up.Err() != nil {
		return false
	}
	started := g.writers.tryGo(func() { write(up) })
	if !started {
		g.faults.Add(1)
	}
	return started
}

// callInTurn makes a call that writes, once fewer than maxSetters are in the Store.
func (g *Guard) callInTurn(up *uptime, call func(context.Context) error) error {
	if err := g.setting.Acquire(up, 1); err != nil {
		return err
	}
	defer g.setting.Release(1)
	ctx, cancel := context.WithTimeout(up, backgroundTimeout)
	defer cancel()
	return call(ctx)
}
