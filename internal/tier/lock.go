package tier

import (
	"context"
	"time"
)

// Lock takes a lock that expires after ttl. It reports false only if someone else has the lock: locks only save
// work, so a fault must not stop anyone. It waits at most 80 ms. It takes no context, because a caller that left
// early would not know whether it has the lock.
func (g *Guard) Lock(key string, ttl time.Duration) bool {
	up := g.uptime.Load()
	if up.Err() != nil {
		return true
	}
	reply := make(chan bool, 1)
	add := func() error {
		added, err := g.store.Add(up, key, []byte{1}, ttl)
		reply <- added || err != nil
		return nil // A Store that is full still serves reads, so an error does not open the breaker.
	}
	if !g.callers.tryGo(func() { g.watch(up, []string{key}, add) }) {
		return true
	}
	select {
	case taken := <-reply:
		return taken
	case <-up.Done():
		return true
	}
}

// Unlock frees a lock in the background. If that fails, the lock expires anyway.
func (g *Guard) Unlock(key string) {
	g.startWrite(func(up *uptime) {
		_ = g.callInTurn(up, func(ctx context.Context) error { return g.store.Delete(ctx, key) })
	})
}
