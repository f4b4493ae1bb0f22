package invalidate

import "context"

// Settle waits briefly for this process's closes to reach the log. It comes before the Stamp of a result whose
// tables are not known yet, which would otherwise be void from the start after the caller's own write.
func (t *Tracker) Settle(ctx context.Context) {
	t.mu.Lock()
	var last *round
	if len(t.closes) > 0 {
		last = t.join()
	} else if t.flying != nil && len(t.flying.req.records) > 0 {
		last = t.flying
	}
	t.mu.Unlock()
	if last != nil && !t.paused.Load() {
		t.wait(ctx, last.done, Now()+readWait)
	}
}
