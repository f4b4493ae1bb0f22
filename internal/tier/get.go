package tier

import (
	"context"
	"errors"
	"time"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// maxGetters bounds the reads that are in a Store at once. A Batcher gets only maxBatchGetters, so that under
	// load requests queue up and each call takes many keys.
	maxGetters      = 512
	maxBatchGetters = 2
	maxBatchSize    = 128
	maxQueuedGets   = 4096
	// callerTimeout bounds a caller's whole wait. Unlike getTimeout it includes the time in the queue, which says
	// nothing about the Store's health, and so it does not open the breaker.
	callerTimeout = getTimeout + 3*time.Millisecond
)

var errMiscounted = errors.New("the store's GetMany did not return one value for each key")

type getRequest struct {
	key   string
	reply chan []byte
}

// Get returns the value under key, or nil after a miss, any fault or the end of ctx. It waits at most 80 ms.
func (g *Guard) Get(ctx context.Context, key string) []byte {
	up := g.uptime.Load()
	if up.Err() != nil || ctx.Err() != nil {
		return nil
	}
	request := getRequest{key, make(chan []byte, 1)}
	select {
	case up.gets <- request:
	default:
		g.faults.Add(1)
		return nil
	}
	// An idle getter would have taken the request already.
	if len(up.gets) > 0 && up.getters.TryAcquire(1) {
		if !g.callers.tryGo(func() { g.runGetter(up) }) {
			up.getters.Release(1)
		}
	}

	late := time.NewTimer(callerTimeout)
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

// runGetter answers requests until the uptime ends.
func (g *Guard) runGetter(up *uptime) {
	_, batchSize := g.getLimits()
	for up.Err() == nil {
		select {
		case first := <-up.gets:
			g.answer(up, gather(first, up.gets, batchSize))
		case <-up.Done():
		}
	}
}

func (g *Guard) answer(up *uptime, batch []getRequest) {
	keys := make([]string, len(batch))
	for i, request := range batch {
		keys[i] = request.key
	}
	var values [][]byte
	answered := g.watch(up, keys, func() (err error) {
		values, err = g.getMany(up, keys)
		return err
	})
	if answered {
		for i, request := range batch {
			request.reply <- values[i]
		}
	}
}

// gather makes a batch of the first request and those that are waiting already.
func gather(first getRequest, queue <-chan getRequest, limit int) []getRequest {
	batch := []getRequest{first}
	for len(batch) < limit {
		select {
		case request := <-queue:
			batch = append(batch, request)
		default:
			return batch
		}
	}
	return batch
}

func (g *Guard) getLimits() (getters int64, batchSize int) {
	if _, ok := g.store.(store.Batcher); ok {
		return maxBatchGetters, maxBatchSize
	}
	return maxGetters, 1
}

// getMany takes no more keys than getLimits allows.
func (g *Guard) getMany(ctx context.Context, keys []string) ([][]byte, error) {
	batcher, ok := g.store.(store.Batcher)
	if !ok {
		value, err := g.store.Get(ctx, keys[0])
		return [][]byte{value}, err
	}
	values, err := batcher.GetMany(ctx, keys)
	if err == nil && len(values) != len(keys) {
		return nil, errMiscounted
	}
	return values, err
}
