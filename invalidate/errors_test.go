package invalidate

import (
	"context"
	"database/sql/driver"
	"errors"
	"log/slog"
	"testing"
)

func TestAWriteThatCannotBeAnnouncedFailsWithItsCause(t *testing.T) {
	t.Parallel()
	replaced := errors.New("another database answers")
	dial := func(context.Context) (Locks, error) { return nil, errors.Join(replaced, driver.ErrBadConn) }
	tracker := New(t.Context(), Config{Dial: dial, Logger: slog.New(slog.DiscardHandler)})
	defer tracker.Close()
	_, err := tracker.Open(t.Context(), Change{Extent: AllRows})
	if !errors.Is(err, ErrUnannounced) || !errors.Is(err, replaced) {
		t.Errorf("got %v, want ErrUnannounced and the error from Dial", err)
	}
	if errors.Is(err, driver.ErrBadConn) {
		t.Error("database/sql would drop the caller's connection")
	}
}
