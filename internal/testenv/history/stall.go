package history

import (
	"sync"
	"time"
)

// The cache goes by timeouts, so it rightly takes a stall of the machine for a fault. Tests of timing therefore measure
// stalls, and make allowance for those that really happened and for nothing else.
const (
	// ShortStall is long enough to make a read give up waiting for the log.
	ShortStall = 40 * time.Millisecond
	// LongStall is long enough to begin an outage.
	LongStall = 200 * time.Millisecond
)

// A Stall is a time in which a goroutine that should have run did not.
type Stall struct{ End, Length time.Duration }

// meter has the stalls of this process.
var meter struct {
	mu       sync.Mutex
	stalls   []Stall
	lastBeat time.Duration
}

// MeasureStalls starts a goroutine that measures stalls until the process ends. Later calls do nothing.
var MeasureStalls = sync.OnceFunc(func() {
	beat()
	go func() {
		for range time.Tick(5 * time.Millisecond) {
			beat()
		}
	}()
})

// beat records that the process is running, and returns its stalls so far.
func beat() []Stall {
	meter.mu.Lock()
	defer meter.mu.Unlock()
	now := Now()
	if gap := now - meter.lastBeat; meter.lastBeat != 0 && gap >= ShortStall {
		meter.stalls = append(meter.stalls, Stall{End: now, Length: gap})
	}
	meter.lastBeat = now
	return meter.stalls
}

// Stalls returns this process's stalls of at least the given length that ended after a reading of [Now], oldest first.
// [MeasureStalls] must have been called before that reading.
func Stalls(since, atLeast time.Duration) (found []Stall) {
	for _, s := range beat() {
		if s.End > since && s.Length >= atLeast {
			found = append(found, s)
		}
	}
	return found
}
