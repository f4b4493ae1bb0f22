// Package fault counts and logs what goes wrong in a cache. None of it reaches the caller as an error.
package fault

import (
	"log/slog"
	"sync"
	"sync/atomic"
)

// mostWarnings bounds the keys that are remembered. Later ones are not logged.
const mostWarnings = 1024

// A Log is safe for concurrent use.
type Log struct {
	Logger *slog.Logger
	count  atomic.Uint64

	mu     sync.Mutex
	warned map[string]bool
}

// NewLog returns a Log that writes to logger.
func NewLog(logger *slog.Logger) *Log { return &Log{Logger: logger, warned: map[string]bool{}} }

// Add counts faults without logging them.
func (l *Log) Add(n uint64) { l.count.Add(n) }

// Count returns the number of faults so far.
func (l *Log) Count() uint64 { return l.count.Load() }

// Report counts a fault and warns of it.
func (l *Log) Report(key, message string, args ...any) {
	l.Add(1)
	l.Warn(key, message, args...)
}

// Warn logs a message the first time that its key comes up.
func (l *Log) Warn(key, message string, args ...any) {
	l.mu.Lock()
	first := !l.warned[key] && len(l.warned) < mostWarnings
	if first {
		l.warned[key] = true
	}
	l.mu.Unlock()
	if first {
		l.Logger.Warn("cachedsql: "+message, args...)
	}
}
