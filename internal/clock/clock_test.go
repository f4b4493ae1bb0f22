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
