package invalidate

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// An Appender adds changes that are visible already to the log in Redis. It neither opens, nor waits for leases,
// nor raises the fence, so readers learn of a change within one lease. It is not safe for concurrent use.
type Appender struct {
	log    log
	last   writeID
	cursor Stamp
	// incomplete is set while the log may lack changes, because an exchange has failed or the log has been replaced.
	incomplete bool
}

// NewAppender returns an Appender for the log under key. It sends nothing.
func NewAppender(client redis.Scripter, key string) *Appender {
	return &Appender{log: &redisLog{client: client, keys: []string{key}}, last: writeID{process: newToken()}}
}

// Append sends a close for each change, of which there may be none. Changes are never sent again. Instead all
// entries are invalidated in the first log that is reached after an error, and in one that has replaced the last,
// which readers may have been using while changes still went to the old one.
func (a *Appender) Append(ctx context.Context, changes ...Change) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	for {
		if a.incomplete {
			changes = []Change{{Extent: Schema}}
		}
		req := request{process: a.last.process, cursor: a.cursor, retry: a.incomplete}
		for _, c := range changes {
			a.last.serial++
			req.records = append(req.records, record{id: a.last, outside: true, extent: c.Extent, tags: c.Tags})
		}
		rep, err := a.log.exchange(ctx, &req)
		if err != nil {
			a.incomplete = true
			return err
		}
		replaced := a.cursor.Epoch != 0 && rep.head.Epoch != a.cursor.Epoch
		a.cursor = rep.head
		if a.incomplete || !replaced {
			a.incomplete = false
			return nil
		}
		a.incomplete = true
	}
}
