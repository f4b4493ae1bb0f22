// Package replica works out how far a read replica has got in its primary's log of invalidations.
//
// A sample is a stamp from that log and the primary's replication progress, read in that order. Every write that was
// closed at the stamp is then within the progress. So once the replica has replayed that far, what is read from it is
// as good as what the primary gave at the stamp.
package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// statusLife is how long one check is taken to show that the replica still follows its primary.
	statusLife = time.Second
	// checkPause is the least time between checks, and checkWait the longest that a read waits for one.
	checkPause, checkWait = 10 * time.Millisecond, 80 * time.Millisecond
	// sampleLife bounds the lag of a replica whose results are cached, and so how much older an entry is than it seems.
	sampleLife = 10 * time.Second
	// Once denseSamples are waiting for the replica to reach them, further ones are kept sparseGap apart.
	denseSamples, sparseGap = 16, 100 * time.Millisecond
)

// A Primary is a handle's database that the replica may follow.
type Primary interface {
	dialect.Replicator
	// Server tells running databases apart. Several handles can have the same.
	Server() string
	// Sample returns the log's position, and the generation of the catalog then.
	Sample(ctx context.Context) (stamp invalidate.Stamp, generation uint64, ok bool)
}

// Status is what one check has found. It never changes once it has been returned.
type Status struct {
	// Primary is the database that the replica follows. If it is nil, Reason says why.
	Primary Primary
	Reason  bypass.Reason
	// Generation is the newest generation of the primary's catalog that the replica has reached, and Since is when
	// that became known.
	Generation uint64
	Since      clock.Instant

	checkedAt clock.Instant
	// reached is the newest sample that the replica has replayed.
	reached sample
}

// expired stands in for a status that is too old to rely on.
var expired = &Status{Reason: bypass.ReplicaPositionUnknown}

type sample struct {
	takenAt    clock.Instant
	stamp      invalidate.Stamp
	generation uint64
	progress   dialect.Progress
}

// A Monitor keeps track of one replica. It checks only when reads ask, and is safe for concurrent use.
type Monitor struct {
	replica    dialect.Replicator
	candidates func() []Primary
	onError    func(error)
	lifetime   context.Context
	stop       context.CancelFunc
	status     atomic.Pointer[Status]

	mu sync.Mutex
	// checking is closed when the check under way is over, and is nil if there is none. The last began at checkBegan.
	checking   chan struct{}
	checkBegan clock.Instant

	// unreached has the samples that the replica has yet to replay, oldest first. It belongs to the check under way.
	unreached []sample
}

// New returns a Monitor that picks the replica's primary from the candidates. It calls onError for each failed check.
func New(replica dialect.Replicator, candidates func() []Primary, onError func(error)) *Monitor {
	m := &Monitor{replica: replica, candidates: candidates, onError: onError}
	m.lifetime, m.stop = context.WithCancel(context.Background())
	m.status.Store(expired)
	return m
}

// Last is like Status, but never starts a check.
func (m *Monitor) Last() *Status {
	if s := m.status.Load(); clock.Now()-s.checkedAt < statusLife {
		return s
	}
	return expired
}

// Status returns a status that is recent. While reads keep coming, it touches neither the network nor a lock.
func (m *Monitor) Status(ctx context.Context, now clock.Instant) *Status {
	s := m.status.Load()
	age := now - s.checkedAt
	if age >= statusLife {
		m.awaitCheck(ctx)
		return m.Last()
	}
	if age >= statusLife/2 {
		m.startCheck()
	}
	return s
}

// Stamp returns the newest stamp that the replica has reached, given the log's current one. It reports false unless
// the stamp's sample was taken after the given time.
func (m *Monitor) Stamp(ctx context.Context, primary Primary, current invalidate.Stamp, after clock.Instant) (invalidate.Stamp, bool) {
	usable := func(s *Status) bool {
		recent := s.reached.takenAt > max(after, clock.Now()-sampleLife)
		return recent && s.Primary == primary && s.reached.stamp.Epoch == current.Epoch
	}
	s := m.status.Load()
	if !usable(s) || s.reached.stamp.Before(current) {
		m.awaitCheck(ctx)
		s = m.status.Load()
	}
	return s.reached.stamp, usable(s)
}

// awaitCheck waits briefly for a new check, unless there has just been one.
func (m *Monitor) awaitCheck(ctx context.Context) {
	done, began := m.startCheck()
	if done != nil {
		clock.Wait(ctx, done, began+checkWait)
	}
}

// startCheck starts a check unless one is under way or has just run. It returns the check under way, if any.
func (m *Monitor) startCheck() (done <-chan struct{}, began clock.Instant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := clock.Now()
	if m.checking == nil && now-m.checkBegan >= checkPause && m.lifetime.Err() == nil {
		m.checking, m.checkBegan = make(chan struct{}), now
		go func() {
			s, err := m.check(m.status.Load())
			if err != nil && m.lifetime.Err() == nil {
				m.onError(err)
			}
			s.checkedAt = now
			m.status.Store(&s)
			m.mu.Lock()
			defer m.mu.Unlock()
			close(m.checking)
			m.checking = nil
		}()
	}
	return m.checking, m.checkBegan
}

// check finds the replica's primary, takes a sample there, and sees which sample the replica has reached. Its status
// is meaningful also when there is an error.
func (m *Monitor) check(last *Status) (Status, error) {
	candidates := m.candidates()
	if len(candidates) == 0 {
		return Status{Reason: bypass.ReplicaWithoutPrimary}, nil
	}
	// The replica is asked first, so that it cannot seem to be ahead of its primary.
	replayed, err := m.replica.Progress(m.lifetime)
	if err != nil {
		return Status{Reason: bypass.ReplicaPositionUnknown}, err
	}
	if slices.Contains(candidates, last.Primary) {
		candidates = []Primary{last.Primary}
	}
	var primary Primary
	var newest sample
	for _, candidate := range candidates {
		if primary != nil && candidate.Server() == primary.Server() {
			continue
		}
		stamp, generation, sampled := candidate.Sample(m.lifetime)
		takenAt := clock.Now()
		progress, failure := candidate.Progress(m.lifetime)
		switch {
		case failure != nil:
			err = failure
		case !replayed.Follows(progress):
		case primary != nil:
			return Status{Reason: bypass.ReplicaMismatch}, nil // Either could be the primary.
		case sampled:
			primary, newest = candidate, sample{takenAt, stamp, generation, progress}
		default:
			primary = candidate
		}
	}
	switch {
	case primary == nil && err != nil:
		return Status{Reason: bypass.ReplicaPositionUnknown}, err
	case primary == nil:
		return Status{Reason: bypass.ReplicaMismatch}, nil
	case primary != last.Primary:
		m.unreached = nil // Those samples are from another log.
		last = &Status{Primary: primary, Reason: bypass.ReplicaBehind}
	}
	return m.advance(*last, replayed, newest), nil
}

// advance adds the newest sample, unless that is empty, and moves the status on to the last one that has been replayed.
func (m *Monitor) advance(s Status, replayed dialect.Progress, newest sample) Status {
	if newest.progress != nil {
		if n := len(m.unreached); n > denseSamples && m.unreached[n-1].takenAt-m.unreached[n-2].takenAt < sparseGap {
			m.unreached = m.unreached[:n-1]
		}
		m.unreached = append(m.unreached, newest)
	}
	for i, candidate := range slices.Backward(m.unreached) {
		if replayed.Covers(candidate.progress) {
			s.reached, m.unreached = candidate, m.unreached[i+1:]
			break
		}
	}
	now := clock.Now()
	m.unreached = slices.DeleteFunc(m.unreached, func(old sample) bool { return now-old.takenAt > sampleLife })
	if s.Generation != s.reached.generation {
		s.Generation, s.Since = s.reached.generation, now
	}
	return s
}

// Close waits for the check under way, and allows no more.
func (m *Monitor) Close() {
	m.stop()
	done, _ := m.startCheck() // With the lifetime over, this starts nothing.
	if done != nil {
		<-done
	}
}
