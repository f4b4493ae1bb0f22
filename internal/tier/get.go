package tier

import (
	"context"
	"time"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// A Store gets at most this many calls at once. A Batcher's are fewer, so that under load each has many keys.
	mostGetters, mostBatchGetters = 512, 2
	longestBatch                  = 128
	queuedGets                    = 4096
)

// A get waits for a getter, which is a goroutine of its own so that the caller can leave.
type get struct {
	key   string
	asked time.Time
	reply chan []byte
}

// Get returns the value under key, or nil after a miss, any fault or the end of ctx. It waits at most 80 ms.
func (g *Guard) Get(ctx context.Context, key string) []byte {
	up := g.uptime.Load()
	if up.Err() != nil || ctx.Err() != nil {
		return nil
	}
	request := &get{key, time.Now(), make(chan []byte, 1)}
	select {
	case up.gets <- request:
	default:
		g.faults.Add(1)
		return nil
	}
	// An idle getter would have taken it. Getters stay, since a new goroutine has to grow its stack.
	if len(up.gets) > 0 && up.getters.Load() < g.mostGetters() && up.getters.Add(1) <= g.mostGetters() {
		g.start(func() { g.serve(up) })
	}
	select {
	case value := <-request.reply:
		return value
	case <-up.Done():
	case <-ctx.Done():
	}
	return nil
}

func (g *Guard) mostGetters() int32 {
	if _, batches := g.store.(store.Batcher); batches {
		return mostBatchGetters
	}
	return mostGetters
}

// serve calls the Store under a watchdog. Neither follows a caller's context: a caller that gives up is no fault,
// and a stalled Store is found out even if every caller gives up early.
func (g *Guard) serve(up *uptime) {
	batcher, batches := g.store.(store.Batcher)
	var batch []*get
	var keys []string
	for up.Err() == nil {
		select {
		case first := <-up.gets:
			batch, keys = append(batch[:0], first), append(keys[:0], first.key)
		case <-up.Done():
			return
		}
		for more := batches; more && len(batch) < longestBatch; {
			select {
			case next := <-up.gets:
				batch, keys = append(batch, next), append(keys, next.key)
			default:
				more = false
			}
		}

		var values [][]byte
		if !g.watch(up, keys[0], batch[0].asked, func() (err error) {
			if batches {
				values, err = batcher.GetMany(up, keys)
				return err
			}
			value, err := g.store.Get(up, keys[0])
			values = [][]byte{value}
			return err
		}) {
			return
		}
		for i, request := range batch {
			request.reply <- values[i]
		}
	}
}

// watch opens the breaker, and reports false, if a call fails or is not over soon after it was asked for.
func (g *Guard) watch(up *uptime, key string, asked time.Time, call func() error) bool {
	watchdog := time.AfterFunc(getTimeout-time.Since(asked), func() { g.trip(up, key, errSlow) })
	err := call()
	inTime := watchdog.Stop()
	if inTime && err != nil {
		g.trip(up, key, err)
	}
	return inTime && err == nil
}

// Lock takes a lock that expires after ttl. It reports false only if someone else has it: the lock saves work,
// so a fault must not stop any. It waits at most 80 ms, and takes no context because a caller that left early would
// not know whether it has the lock.
func (g *Guard) Lock(key string, ttl time.Duration) bool {
	up, asked, reply := g.uptime.Load(), time.Now(), make(chan bool, 1)
	if up.Err() != nil || !g.start(func() {
		g.watch(up, key, asked, func() error {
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
