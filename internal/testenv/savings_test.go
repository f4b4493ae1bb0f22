package testenv

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// fatalRecorder notes a fatal failure in place of failing the test.
type fatalRecorder struct {
	testing.TB
	failed bool
}

func (r *fatalRecorder) Fatalf(string, ...any) {
	r.failed = true
	runtime.Goexit()
}

func TestSavingsDisregardOnlyTheRoundsThatWereHeldUp(t *testing.T) {
	// Each letter is a round: it passes (.), or falls short with a fault (f), a stall (s) or no evidence (x).
	for rounds, wantFailure := range map[string]bool{
		"..":          false,
		"ff.fs.":      false,
		".x........":  false,
		"xx":          true,
		".x.......x":  true,
		"fx..f.....x": true,
	} {
		synctest.Test(t, func(t *testing.T) {
			recorder := &fatalRecorder{TB: t}
			var faults uint64
			s := &Savings{t: recorder, Faults: func() uint64 { return faults }}
			played := 0
			var check sync.WaitGroup
			check.Go(func() {
				s.Check(2, func(n int) string {
					played = n
					switch rounds[n-1] {
					case '.':
						return ""
					case 'f':
						faults++
					case 's':
						s.lastStall.Store(new(time.Now()))
					}
					return "a miss"
				})
			})
			check.Wait()
			if recorder.failed != wantFailure || played != len(rounds) {
				t.Errorf("%s: failed is %t after %d rounds", rounds, recorder.failed, played)
			}
		})
	}
}
