package invalidate

import (
	"context"
	"errors"
)

// A line is one connection for locks, dialled when needed and dropped after an error.
type line struct {
	dial func(context.Context) (Locks, error)
	// turn is a mutex that a context can give up on. It guards locks.
	turn  chan struct{}
	locks Locks
}

func newLine(dial func(context.Context) (Locks, error)) *line {
	return &line{dial: dial, turn: make(chan struct{}, 1)}
}

func (l *line) use(ctx context.Context, f func(Locks) error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if l.locks == nil {
		locks, err := l.dial(ctx)
		if err != nil {
			return err
		}
		l.locks = locks
	}
	err := f(l.locks)
	if err != nil && !errors.Is(err, errNotOwner) {
		l.drop()
	}
	return err
}

func (l *line) drop() {
	if l.locks == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), exchangeWait)
	defer cancel()
	_ = l.locks.Release(ctx) // The server frees the locks of a closed connection anyway, only later.
	l.locks = nil
}

func (l *line) close() {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	l.drop()
}
