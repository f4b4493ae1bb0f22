package invalidate

import (
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

// logTime is a reading of the log's clock. It is never compared with a process's own clock.
type logTime time.Duration

// The scripts count in microseconds.
func (t logTime) microseconds() int64   { return time.Duration(t).Microseconds() }
func fromMicroseconds(n uint64) logTime { return logTime(time.Duration(n) * time.Microsecond) }

// A logClock relates the log's clock to this process's, from the last exchange that succeeded. The tracker's mutex
// guards it.
type logClock struct {
	// The log's clock showed reading at some moment between sent and received.
	sent, received clock.Instant
	reading        logTime
	// roundTrip is an average that leans towards the fastest recent exchanges.
	roundTrip time.Duration
	// jump is how far the log's clock has lately jumped forward, which makes other processes' leases look over too
	// soon. It matters until jumpEnds, when the leases from before the jump have run out.
	jump     time.Duration
	jumpEnds clock.Instant
}

// earliest and latest bound what the log's clock shows at an instant after the last exchange.
func (c *logClock) earliest(at clock.Instant) logTime { return c.reading + logTime(at-c.received) }
func (c *logClock) latest(at clock.Instant) logTime   { return c.reading + logTime(at-c.sent) }

// instant returns the moment by which the log's clock has surely reached a time.
func (c *logClock) instant(at logTime) clock.Instant { return c.received + time.Duration(at-c.reading) }

// update takes in the reading from an exchange.
func (c *logClock) update(sent, received clock.Instant, reading logTime) {
	const slowly = 64
	if took := received - sent; took < c.roundTrip {
		c.roundTrip = (c.roundTrip + took) / 2
	} else {
		c.roundTrip += (min(took, maxLease) - c.roundTrip) / slowly
	}
	if received > c.jumpEnds {
		c.jump = 0
	}
	if jump := time.Duration(reading - c.latest(received)); jump > 0 {
		c.jump, c.jumpEnds = c.jump+jump, received+maxLease
	}
	c.sent, c.received, c.reading = sent, received, reading
}
