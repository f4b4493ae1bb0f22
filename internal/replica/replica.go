// Package replica works out how far a read replica has got in its primary's log of invalidations.
//
// A sample is a stamp from that log and the primary's progress, read in that order. Every write that was closed
// at the stamp is then within the progress. So once the replica has replayed that far, what is read from it is as
// good as what the primary gave at the stamp.
package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

// Trouble is why a replica's results may not be cached.
type Trouble uint8

// The troubles. A replica that follows its primary can only be Behind.
const (
	Behind Trouble = iota
	// NoPrimary means that there is no candidate.
	NoPrimary
	// Unmatched means that the replica follows none of the candidates, or could be following two.
	Unmatched
	// Unknown means that a server has not answered.
	Unknown
)

const (
	// trust is how long one look stands for the replica still following its primary.
	trust = time.Second
	// pace is the least time between looks, and wait the longest that a read waits for one.
	pace, wait = 10 * time.Millisecond, 80 * time.Millisecond
	// sampleLife bounds the lag of a replica that is filled from, and so how far an entry is older than it seems.
	sampleLife = 10 * time.Second
	// Past denseSamples, those that the replica has yet to reach are kept sparsePace apart.
	denseSamples, sparsePace = 16, 100 * time.Millisecond
)

// A Primary is a handle's database that the replica may follow.
type Primary interface {
	dialect.Replicator
	// Server tells running databases apart. Several handles can have the same.
	Server() string
	// Sample returns the log's position, and the generation of the catalog then.
	Sample(ctx context.Context) (stamp invalidate.Stamp, generation uint64, ok bool)
}

// Status is what the last look found. It is read-only.
type Status struct {
	// Primary is nil unless the replica is known to follow it, and Trouble then says why.
	Primary Primary
	Trouble Trouble
	// Generation is the newest of the primary's catalog that the replica has reached, as known from Since on.
	Generation uint64
	Since      clock.Instant

	looked  clock.Instant
	reached sample
}

type sample struct {
	taken      clock.Instant
	stamp      invalidate.Stamp
	generation uint64
	progress   dialect.Progress
}

// A Monitor keeps track of one replica. It looks only when reads ask, and is safe for concurrent use.
type Monitor struct {
	replica    dialect.Replicator
	candidates func() []Primary
	failed     func(error)
	status     atomic.Pointer[Status]
	life       context.Context
	end        context.CancelFunc

	mu sync.Mutex
	// looking is closed when the look under way, which began at began, is over.
	looking chan struct{}
	began   clock.Instant

	// ahead has the samples that the replica has not reached, oldest first. It belongs to the look under way.
	ahead []sample
}

// New returns a Monitor that picks the replica's primary from the candidates.
func New(replica dialect.Replicator, candidates func() []Primary, failed func(error)) *Monitor {
	f := &Monitor{replica: replica, candidates: candidates, failed: failed}
	f.life, f.end = context.WithCancel(context.Background())
	f.status.Store(lapsed)
	return f
}

// Last is like Status, but never looks.
func (f *Monitor) Last() *Status {
	if s := f.status.Load(); clock.Now()-s.looked < trust {
		return s
	}
	return lapsed
}

var lapsed = &Status{Trouble: Unknown}

// Status returns a status that is recent. While reads keep coming it touches neither the network nor a lock.
func (f *Monitor) Status(ctx context.Context, now clock.Instant) *Status {
	s := f.status.Load()
	switch age := now - s.looked; {
	case age < trust/2:
	case age < trust:
		f.look()
	default:
		f.refresh(ctx)
		return f.Last()
	}
	return s
}

// refresh waits briefly for a new look, unless there has just been one.
func (f *Monitor) refresh(ctx context.Context) *Status {
	if done, began := f.look(); done != nil {
		select {
		case <-done:
		case <-time.After(began + wait - clock.Now()):
		case <-ctx.Done():
		}
	}
	return f.status.Load()
}

// Stamp returns the newest stamp that the replica has reached, given the log's current one. Its sample must have
// been taken after the given time.
func (f *Monitor) Stamp(ctx context.Context, primary Primary, current invalidate.Stamp, after clock.Instant) (invalidate.Stamp, bool) {
	usable := func(s *Status) bool {
		return s.Primary == primary && s.reached.stamp.Epoch == current.Epoch &&
			s.reached.taken > max(after, clock.Now()-sampleLife)
	}
	s := f.status.Load()
	if !usable(s) || s.reached.stamp.Before(current) {
		s = f.refresh(ctx)
	}
	return s.reached.stamp, usable(s)
}

func (f *Monitor) look() (done chan struct{}, began clock.Instant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := clock.Now(); f.looking == nil && now-f.began >= pace && f.life.Err() == nil {
		f.looking, f.began = make(chan struct{}), now
		go func() {
			s := f.examine(f.status.Load())
			s.looked = now
			f.status.Store(s)
			f.mu.Lock()
			defer f.mu.Unlock()
			close(f.looking)
			f.looking = nil
		}()
	}
	return f.looking, f.began
}

func (f *Monitor) examine(last *Status) *Status {
	candidates := f.candidates()
	if len(candidates) == 0 {
		return &Status{Trouble: NoPrimary}
	}
	// The replica comes first, so that it cannot seem ahead of its primary.
	own, err := f.replica.Progress(f.life)
	if err != nil {
		return f.fail(err)
	}
	if slices.Contains(candidates, last.Primary) {
		candidates = []Primary{last.Primary}
	}
	s := &Status{Trouble: Unmatched}
	var newest sample
	for _, candidate := range candidates {
		if s.Primary != nil && candidate.Server() == s.Primary.Server() {
			continue
		}
		stamp, generation, ok := candidate.Sample(f.life)
		taken := clock.Now()
		progress, failure := candidate.Progress(f.life)
		switch {
		case failure != nil:
			err = failure
		case !own.Follows(progress):
		case s.Primary != nil:
			return &Status{Trouble: Unmatched} // Either could be the primary.
		case ok:
			s.Primary, newest = candidate, sample{taken, stamp, generation, progress}
		default:
			s.Primary = candidate
		}
	}
	if s.Primary == nil && err != nil {
		return f.fail(err)
	}
	if s.Primary == nil {
		return s
	}
	if s.Primary == last.Primary {
		*s = *last
	} else {
		s.Trouble, f.ahead = Behind, nil
	}
	f.advance(s, own, newest)
	return s
}

// advance moves the status on to the newest sample that the replica has reached.
func (f *Monitor) advance(s *Status, own dialect.Progress, newest sample) {
	if newest.progress != nil {
		if n := len(f.ahead); n > denseSamples && f.ahead[n-1].taken-f.ahead[n-2].taken < sparsePace {
			f.ahead = f.ahead[:n-1]
		}
		f.ahead = append(f.ahead, newest)
	}
	for i, candidate := range slices.Backward(f.ahead) {
		if own.Covers(candidate.progress) {
			s.reached, f.ahead = candidate, f.ahead[i+1:]
			break
		}
	}
	now := clock.Now()
	f.ahead = slices.DeleteFunc(f.ahead, func(old sample) bool { return now-old.taken > sampleLife })
	if s.Generation != s.reached.generation {
		s.Generation, s.Since = s.reached.generation, now
	}
}

func (f *Monitor) fail(err error) *Status {
	if f.life.Err() == nil {
		f.failed(err)
	}
	return &Status{Trouble: Unknown}
}

// Close waits for the look under way, and allows no more.
func (f *Monitor) Close() {
	f.end()
	if done, _ := f.look(); done != nil {
		<-done
	}
}
