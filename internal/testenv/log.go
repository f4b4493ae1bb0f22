package testenv

import (
	"log/slog"
	"strings"
	"sync"
)

// Log keeps what is written to it. It is safe for concurrent use, and the zero value is ready.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a logger that writes each record to l as a line of text.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Find returns the lines that hold the text.
func (l *Log) Find(text string) (lines []string) {
	for line := range strings.Lines(l.String()) {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}
