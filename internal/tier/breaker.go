package tier

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

// The usual circuit breakers test for recovery by letting a caller through, who then pays for a timeout, and they do
// nothing for callers who are already waiting. This one probes in the background, and releases waiters as it opens.

const (
	probeInterval = 250 * time.Millisecond
	// maxProbes lets probing go on while earlier probes wait for a client's timeout of five seconds.
	maxProbes = 24
	// Probes ask for the keys that failed, since only their shard may be down. One in otherKeyEvery asks for
	// another key, since the fault may lie with those keys alone.
	otherKeyEvery = 20
)

var errSlow = errors.New("the store did not answer in time")

// An uptime is a period during which the breaker is closed. It is the context of the calls that are made in it,
// so a late failure among them cannot end the next period.
type uptime struct {
	context.Context
	end context.CancelCauseFunc
	// Each uptime has its own queue and its own allowance of getters, because those of the last one may be stuck in the Store.
	gets    chan getRequest
	getters *semaphore.Weighted
}

// An outage is the cause with which an uptime ends. The keys are those of the call that failed.
type outage struct {
	error
	keys []string
}

// beginUptime closes the breaker.
func (g *Guard) beginUptime() {
	ctx, end := context.WithCancelCause(g.lifetime)
	getters, _ := g.getLimits()
	g.uptime.Store(&uptime{ctx, end, make(chan getRequest, maxQueuedGets), semaphore.NewWeighted(getters)})
}

// watch makes a call about the keys. If the call fails or is late, it opens the breaker and reports false.
//
// The deadline does not come from a caller's context. A caller that gives up is not the Store's fault, and a stalled
// Store has to be noticed even if every caller gives up early.
func (g *Guard) watch(up *uptime, keys []string, call func() error) bool {
	trip := func(err error) {
		g.faults.Add(1)
		up.end(outage{err, keys})
	}
	watchdog := time.AfterFunc(getTimeout, func() { trip(errSlow) })
	err := call()
	inTime := watchdog.Stop()
	if inTime && err != nil {
		trip(err)
	}
	return inTime && err == nil
}

// runBreaker reports each outage and each recovery, until the Guard is closed.
func (g *Guard) runBreaker(onChange func(error)) {
	for {
		up := g.uptime.Load()
		<-up.Done()
		cause, tripped := errors.AsType[outage](context.Cause(up))
		if !tripped {
			return
		}
		onChange(cause.error)
		g.awaitRecovery(cause.keys)
		if g.lifetime.Err() != nil {
			return
		}
		g.beginUptime()
		onChange(nil)
	}
}

// awaitRecovery probes until an answer comes in time or the Guard is closed.
func (g *Guard) awaitRecovery(failedKeys []string) {
	down, recovered := context.WithCancel(g.lifetime)
	defer recovered()
	probes := semaphore.NewWeighted(maxProbes)
	for sent := 0; ; {
		select {
		case <-down.Done():
			return
		case <-time.After(probeInterval):
		}
		if !probes.TryAcquire(1) {
			continue
		}
		sent++
		keys := failedKeys
		if sent%otherKeyEvery == 0 {
			keys = []string{keys[0] + ":probe"}
		}
		started := g.callers.tryGo(func() {
			defer probes.Release(1)
			if g.probe(keys) {
				recovered()
			}
		})
		if !started {
			probes.Release(1)
		}
	}
}

// probe reports whether the Store answers in time. It lets a slow call finish, so that the next one finds a
// connection ready.
func (g *Guard) probe(keys []string) bool {
	ctx, cancel := context.WithTimeout(g.lifetime, backgroundTimeout)
	defer cancel()
	start := time.Now()
	_, err := g.getMany(ctx, keys)
	return err == nil && time.Since(start) < getTimeout
}
