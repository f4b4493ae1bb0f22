package tier

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueuedPuts = 1024
	// maxPutBytes bounds the encoded values that wait for the Store. A larger value goes only alone.
	maxPutBytes = 16 << 20
	setters     = 8
)

// putQueue has two stages. Encoding does not wait for the Store, so what piles up behind a slow Store is values
// whose size is known.
type putQueue struct {
	toEncode, toSet chan put
	bytes           atomic.Int64
	workers         sync.WaitGroup

	// mu is held for writing to close toEncode.
	mu     sync.RWMutex
	closed bool
}

// put is a value to store or, without a TTL, a key to delete.
type put struct {
	key    string
	ttl    time.Duration
	encode func() ([]byte, error)
	value  []byte
	done   func()
}

func (p *put) finish() {
	if p.done != nil {
		p.done()
	}
}

// Put stores what encode returns, in the background, and never waits. It drops the value if encode fails, the
// Store is down or too much is queued. A Store that refuses the value is still used for Gets. Either way it
// then calls done, if that is not nil.
func (g *Guard) Put(key string, ttl time.Duration, encode func() ([]byte, error), done func()) {
	if p := (put{key: key, ttl: ttl, encode: encode, done: done}); ttl <= 0 || !g.enqueue(p) {
		p.finish()
	}
}

// Unlock frees a lock in the background.
func (g *Guard) Unlock(key string) { g.enqueue(put{key: key}) }

func (g *Guard) enqueue(p put) bool {
	q := &g.puts
	q.mu.RLock()
	defer q.mu.RUnlock()
	if q.closed || g.uptime.Load().Err() != nil {
		return false
	}
	select {
	case q.toEncode <- p:
		return true
	default:
		g.faults.Add(1)
		return false
	}
}

func (g *Guard) startPuts() {
	q := &g.puts
	q.toEncode, q.toSet = make(chan put, maxQueuedPuts), make(chan put, maxQueuedPuts)
	q.workers.Go(func() {
		defer close(q.toSet)
		for p := range q.toEncode {
			if !g.encode(p) {
				p.finish()
			}
		}
	})
	for range setters {
		q.workers.Go(func() {
			for p := range q.toSet {
				g.set(p)
				p.finish()
				q.bytes.Add(-int64(len(p.value)))
			}
		})
	}
}

func (g *Guard) encode(p put) (queued bool) {
	err := g.uptime.Load().Err()
	if err == nil && p.encode != nil {
		p.value, err = p.encode()
		p.encode = nil
	}
	if err != nil {
		return false
	}
	q, size := &g.puts, int64(len(p.value))
	if total := q.bytes.Add(size); total <= maxPutBytes || total == size {
		select {
		case q.toSet <- p:
			return true
		default:
		}
	}
	q.bytes.Add(-size)
	g.faults.Add(1)
	return false
}

func (g *Guard) set(p put) {
	up := g.uptime.Load()
	if up.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(up, callTimeout)
	defer cancel()
	if p.ttl == 0 {
		_ = g.store.Delete(ctx, p.key) // The lock expires anyway.
	} else if err := g.store.Set(ctx, p.key, p.value, p.ttl); err != nil && up.Err() == nil {
		g.faults.Add(1)
		// A full or read-only Store still serves reads. Only a Get can tell that from an outage.
		g.Get(up, p.key)
	}
}

// drain refuses further Puts and waits briefly for those that are queued.
func (q *putQueue) drain() {
	q.mu.Lock()
	if !q.closed {
		q.closed = true
		close(q.toEncode)
	}
	q.mu.Unlock()
	waitBriefly(&q.workers)
}
