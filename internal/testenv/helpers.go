package testenv

import (
	"testing"
	"time"
)

// Must returns the value, or panics with the error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Within returns a function that repeats a condition until it is met, and fails the test if that takes longer than
// patience. Keep that below the TTL, and whatever else would in time meet the condition and so hide a fault.
func Within(patience time.Duration) func(t testing.TB, what string, met func() bool) {
	return func(t testing.TB, what string, met func() bool) {
		t.Helper()
		// The pause grows because many tests wait at once.
		for deadline, pause := time.Now().Add(patience), time.Millisecond; !met(); pause = min(2*pause, 10*time.Millisecond) {
			switch {
			case t.Failed():
				t.Fatalf("no use waiting until %s", what)
			case time.Now().After(deadline):
				t.Fatalf("timed out waiting until %s", what)
			}
			time.Sleep(pause)
		}
	}
}
