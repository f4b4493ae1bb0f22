package tier

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	probeInterval = 250 * time.Millisecond
	// maxProbes lets probing go on while earlier probes sit out a client's timeout of five seconds.
	maxProbes = 24
	// Probes ask for the keys that failed, since only their shard may be down. One in otherKeyEvery asks for
	// another, since the fault may lie with those keys alone.
	otherKeyEvery = 20
)

var errSlow = errors.New("the store did not answer in time")

// uptime is a stretch during which the Store is thought to be well. It is the context of the calls made in it,
// so a late failure among them cannot end the next one.
type uptime struct {
	context.Context
	end context.CancelCauseFunc
	// Each has getters of its own, as those of the last may be stuck in the Store.
	gets    chan get
	getters atomic.Int32
}

func newUptime(life context.Context) *uptime {
	ctx, end := context.WithCancelCause(life)
	return &uptime{Context: ctx, end: end, gets: make(chan get, queuedGets)}
}

// outage is the cause with which an uptime ends.
type outage struct {
	error
	keys []string
}

// trip opens the breaker, which releases every waiting Get.
func (g *Guard) trip(up *uptime, keys []string, err error) {
	g.faults.Add(1)
	up.end(outage{err, keys})
}

func (g *Guard) superviseBreaker(onChange func(error)) {
	for {
		up := g.uptime.Load()
		<-up.Done()
		cause, tripped := errors.AsType[outage](context.Cause(up))
		if !tripped {
			return
		}
		onChange(cause.error)
		if !g.awaitRecovery(cause.keys) {
			return
		}
		g.uptime.Store(newUptime(g.life))
		onChange(nil)
	}
}

// awaitRecovery probes until an answer comes in time, and reports false if the Guard is closed first.
func (g *Guard) awaitRecovery(failedKeys []string) bool {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	results := make(chan bool, maxProbes)
	for sent, waiting := 0, 0; ; {
		select {
		case <-g.life.Done():
			return false
		case well := <-results:
			if well {
				return true
			}
			waiting--
		case <-ticker.C:
			if waiting == maxProbes {
				continue
			}
			sent++
			waiting++
			keys := failedKeys
			if sent%otherKeyEvery == 0 {
				keys = []string{keys[0] + ":probe"}
			}
			g.running.Go(func() { results <- g.probe(keys) })
		}
	}
}

// probe lets a slow call finish, so that the next one finds a connection ready.
func (g *Guard) probe(keys []string) bool {
	ctx, cancel := context.WithTimeout(g.life, callTimeout)
	defer cancel()
	start := time.Now()
	_, err := g.store.GetMany(ctx, keys)
	return err == nil && time.Since(start) < getTimeout
}
