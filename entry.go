package cachedsql

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/invalidate"
)

// An entry is a cached result. Apart from its proof it is read-only, and callers get copies of what they could
// change.
type entry struct {
	// identity, text and args are the whole key, so a collision of hashes is only a miss.
	identity, text, args string

	proof invalidate.Proof
	tags  int
	// born is when the query was sent.
	born, expires invalidate.Instant
	result        codec.Result
}

func (e *entry) size() int {
	const fixed, perTag = 256, 8
	return fixed + len(e.text) + len(e.args) + perTag*e.tags + e.result.Size()
}

func (e *entry) life() time.Duration { return e.expires - e.born }

// A probe is the search for one query's entry.
type probe struct {
	hints hints
	ttl   time.Duration
	// args is the connection's buffer, good until its next call. hash covers the whole key.
	args []byte
	hash uint64
	// outdated is set if an entry was found that a write had voided.
	outdated bool
}

func (p *probe) accepts(e *entry, q *call, tracker *invalidate.Tracker) bool {
	if q.now >= e.expires || q.now-e.born >= p.ttl {
		return false
	}
	p.outdated = !tracker.Valid(&e.proof)
	return !p.outdated
}

func (c *Cache) fromMemory(q *call, p *probe) *entry {
	if c.memory == nil {
		return nil
	}
	e, ok := c.memory.Get(p.hash)
	if !ok || e.args != string(p.args) || e.text != q.st.Text || e.identity != q.st.identity {
		return nil
	}
	return e
}

func (c *Cache) fromShared(ctx context.Context, tracker *invalidate.Tracker, q *call, p *probe) *entry {
	if c.shared == nil {
		return nil
	}
	key := sharedKey(c.opts.Prefix, tracker.Epoch(), q.st, p.args)
	data := c.shared.Get(ctx, key)
	if data == nil {
		return nil
	}
	stored, err := codec.Decode(key, data)
	if err != nil {
		c.faults.Add(1)
		return nil
	}
	born := q.now - max(time.Since(stored.Created), 0)
	tags := make([]invalidate.Tag, len(stored.Tags))
	for i, tag := range stored.Tags {
		tags[i] = invalidate.Tag(tag)
	}
	e := &entry{born: born, expires: born + stored.TTL, result: stored.Result, tags: len(tags)}
	if !e.proof.Init(invalidate.Stamp{Epoch: stored.Epoch, Position: stored.Position}, q.plan.Reads, tags) {
		return nil
	}
	return e
}

func (c *Cache) toMemory(tracker *invalidate.Tracker, q *call, p *probe, e *entry) {
	tracker.Keep(e.expires)
	if c.memory != nil {
		e.identity, e.text, e.args = q.st.identity, q.st.Text, string(p.args)
		c.memory.Set(p.hash, e)
	}
}

// keep stores a complete result whose query was sent after the stamp, at the given time.
func (c *Cache) keep(tracker *invalidate.Tracker, q *call, p *probe, stamp invalidate.Stamp, sent invalidate.Instant, result *codec.Result) {
	// Entries that are filled together should not all end together.
	ttl := p.ttl - rand.N(p.ttl/10+1)
	tags := q.plan.ReadTags(q.args, result)
	e := &entry{born: sent, expires: sent + ttl, result: *result, tags: len(tags)}
	if !e.proof.Init(stamp, q.plan.Reads, tags) || !tracker.Valid(&e.proof) {
		return
	}
	c.toMemory(tracker, q, p, e)
	if c.shared == nil {
		return
	}

	cost := invalidate.Now() - sent
	key, created := sharedKey(c.opts.Prefix, stamp.Epoch, q.st, p.args), time.Now().Add(-cost)
	c.shared.Put(key, ttl, func() ([]byte, error) {
		stored := codec.Entry{
			Epoch: stamp.Epoch, Position: stamp.Position, Tags: make([]uint64, len(tags)),
			Created: created, TTL: ttl, Cost: cost, Result: e.result,
		}
		for i, tag := range tags {
			stored.Tags[i] = uint64(tag)
		}
		return codec.Encode(key, &stored)
	})
}
