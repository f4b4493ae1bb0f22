package clock

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestWaitSaysWhetherTheChannelWasClosed(t *testing.T) {
	closed := make(chan struct{})
	close(closed)
	if !Wait(t.Context(), closed, Now()+time.Hour) {
		t.Error("a closed channel was not reported")
	}
	deadline := Now() + time.Millisecond
	if Wait(t.Context(), nil, deadline) || Now() < deadline {
		t.Error("the wait did not last until its deadline")
	}
}

// A writer that is not told of its context's end would go ahead before the readers' leases are over.
func TestASleepThatIsCutShortIsAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := SleepUntil(ctx, Now()+time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := SleepUntil(ctx, Now()); err != nil {
		t.Errorf("a time that has passed gave %v", err)
	}
}

func TestADeadlineOnlyMovesLater(t *testing.T) {
	var d Deadline
	d.Extend(100, 10)
	d.Extend(105, 10)
	d.Extend(50, 0)
	if !d.After(109) || d.After(110) {
		t.Errorf("the deadline is %d, want 110", d.at.Load())
	}
}
