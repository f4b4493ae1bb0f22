package tier

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// A Store gets at most this many calls at once. A Batcher's are fewer, so that under load each has many keys.
	mostGetters, mostBatchGetters = 512, 2
	longestBatch                  = 128
	queuedGets                    = 4096
	queuedTimeout                 = getTimeout + 3*time.Millisecond
)

var errMiscounted = errors.New("the store's GetMany did not return one value for each key")

// A get waits for a getter, which is a goroutine of its own so that the caller can leave.
type get struct {
	key   string
	reply chan []byte
}

// oneByOne stands in for a Store that is no Batcher.
type oneByOne struct{ store.Store }

func (s oneByOne) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	value, err := s.Get(ctx, keys[0])
	return [][]byte{value}, err
}

func (g *Guard) use(s store.Store) {
	if batcher, ok := s.(store.Batcher); ok {
		g.store, g.mostGetters, g.longestBatch = batcher, mostBatchGetters, longestBatch
	} else {
		g.store, g.mostGetters, g.longestBatch = oneByOne{s}, mostGetters, 1
	}
}

// Get returns the value under key, or nil after a miss, any fault or the end of ctx. It waits at most 80 ms.
func (g *Guard) Get(ctx context.Context, key string) []byte {
	up := g.uptime.Load()
	if up.Err() != nil || ctx.Err() != nil {
		return nil
	}
	request := get{key, make(chan []byte, 1)}
	select {
	case up.gets <- request:
	default:
		g.faults.Add(1)
		return nil
	}
	// An idle getter would have taken it. Getters stay, since a new goroutine has to grow its stack.
	if len(up.gets) > 0 && up.getters.Load() < g.mostGetters && (up.getters.Add(1) > g.mostGetters || !g.start(func() { g.serve(up) })) {
		up.getters.Add(-1)
	}
	// The getter's watchdog does not count time in the queue, which says nothing about the Store's health.
	late := time.NewTimer(queuedTimeout)
	defer late.Stop()
	select {
	case value := <-request.reply:
		return value
	case <-late.C:
		g.faults.Add(1)
	case <-up.Done():
	case <-ctx.Done():
	}
	return nil
}

// serve calls the Store under a watchdog. Neither follows a caller's context: a caller that gives up is no fault,
// and a stalled Store is found out even if every caller gives up early.
func (g *Guard) serve(up *uptime) {
	var batch []get
	for up.Err() == nil {
		select {
		case first := <-up.gets:
			batch = g.gather(up, append(batch[:0], first))
		case <-up.Done():
			return
		}
		keys := make([]string, len(batch))
		for i, request := range batch {
			keys[i] = request.key
		}
		var values [][]byte
		if g.watch(up, keys, func() (err error) {
			if values, err = g.store.GetMany(up, keys); err == nil && len(values) != len(keys) {
				return errMiscounted
			}
			return err
		}) {
			for i, request := range batch {
				request.reply <- values[i]
			}
		}
	}
}

func (g *Guard) gather(up *uptime, batch []get) []get {
	for len(batch) < g.longestBatch {
		select {
		case next := <-up.gets:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

// watch opens the breaker, and reports false, if a call about the keys fails or is late.
func (g *Guard) watch(up *uptime, keys []string, call func() error) bool {
	watchdog := time.AfterFunc(getTimeout, func() { g.trip(up, keys, errSlow) })
	err := call()
	inTime := watchdog.Stop()
	if inTime && err != nil {
		g.trip(up, keys, err)
	}
	return inTime && err == nil
}

// Lock takes a lock that expires after ttl. It reports false only if someone else has it: the lock saves work,
// so a fault must not stop any. It waits at most 80 ms, and takes no context because a caller that left early would
// not know whether it has the lock.
func (g *Guard) Lock(key string, ttl time.Duration) bool {
	up, reply := g.uptime.Load(), make(chan bool, 1)
	if up.Err() != nil || !g.start(func() {
		g.watch(up, []string{key}, func() error {
			added, err := g.store.Add(up, key, []byte{1}, ttl)
			reply <- added || err != nil
			return nil // A full Store still serves reads.
		})
	}) {
		return true
	}
	select {
	case taken := <-reply:
		return taken
	case <-up.Done():
		return true
	}
}
