package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Now reads the monotonic clock that all processes of the machine share. Every time in a [Report] is on it.
func Now() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}

// Report holds a summary for each process, by name.
type Report map[string]Summary

// Summary is what one process has done.
type Summary struct {
	Reads      uint64          // that succeeded
	Hits       uint64          // by the cache's own count
	HitTimes   []time.Duration // when that count was seen to have risen; it is looked at every few milliseconds
	Writes     int             // known to have committed
	Failures   []Failure
	WorstRead  time.Duration // failed calls included
	WorstWrite time.Duration
	// UnavailableTimes has the times at which reads were seen to have bypassed the cache because the log was unavailable.
	UnavailableTimes []time.Duration
	// LastStall is when the process started, or last went on after a [ShortStall].
	LastStall time.Duration
}

// Failure is an operation that returned an error.
type Failure struct {
	At  time.Duration
	Err string
}

// HitBetween reports whether a hit was counted between two readings of [Now].
func (s Summary) HitBetween(from, to time.Duration) bool {
	return slices.ContainsFunc(s.HitTimes, func(at time.Duration) bool { return from <= at && at <= to })
}

func (r Report) String() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r)) {
		s := r[name]
		fmt.Fprintf(&b, "\n%s: %d reads (%d hits, worst %v), %d writes (worst %v), %d failures", name,
			s.Reads, s.Hits, s.WorstRead.Round(time.Microsecond), s.Writes, s.WorstWrite.Round(time.Microsecond), len(s.Failures))
		if len(s.Failures) > 0 {
			fmt.Fprintf(&b, ", first: %s", s.Failures[0].Err)
		}
	}
	return b.String()
}
