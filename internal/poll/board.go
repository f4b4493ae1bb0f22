package poll

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/clock"
)

// A board lists the relations to be polled, each with its last state, and says which process polls.
type board interface {
	// visit makes the edits. With a positive turn it tries to make this process the poller for that long, and
	// with a negative one it resigns.
	visit(ctx context.Context, turn time.Duration, edits []edit) (*listing, error)
}

// An edit keeps a relation listed for at least its life, and replaces its state if that is still the old one. A
// relation that has no mark yet has the empty state.
type edit struct {
	name     catalog.Name
	life     time.Duration
	old, new string
}

type listing struct {
	// id changes when the board has been lost.
	id string
	// states has all relations if this process is to poll, and otherwise those edited, as far as there was room.
	polls  bool
	states map[catalog.Name]string
}

//go:embed board.lua
var boardSource string

var boardScript = redis.NewScript(boardSource)

type redisBoard struct {
	client       redis.Scripter
	key, process string
}

func token() string { return rand.Text()[:8] }

func (b *redisBoard) visit(ctx context.Context, turn time.Duration, edits []edit) (*listing, error) {
	args := []any{b.process, turn.Milliseconds(), token(), mostRelations}
	for _, e := range edits {
		args = append(args, e.name.Schema+"\x00"+e.name.Name, e.life.Milliseconds(), e.old, e.new)
	}
	// A user's client may ignore its context.
	replied := make(chan *redis.Cmd, 1)
	go func() { replied <- boardScript.Run(ctx, b.client, []string{b.key}, args...) }()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case reply := <-replied:
		return decodeListing(reply.StringSlice())
	}
}

var errBadReply = errors.New("the list of polled tables came back in a form that is not understood")

// decodeListing accepts only what the script sends. A relation that went missing on the way would not be polled.
func decodeListing(parts []string, err error) (*listing, error) {
	if err != nil {
		return nil, err
	}
	if len(parts) == 0 || len(parts)%2 != 0 {
		return nil, errBadReply
	}
	l := &listing{id: parts[0], states: map[catalog.Name]string{}}
	for pair := range slices.Chunk(parts[2:], 2) {
		if schema, name, ok := strings.Cut(pair[0], "\x00"); ok {
			l.states[catalog.Name{Schema: schema, Name: name}] = pair[1]
		}
	}
	count := strconv.Itoa(len(l.states))
	l.polls = parts[1] == "polls "+count
	if !l.polls && parts[1] != "waits "+count || len(parts) != 2+2*len(l.states) {
		return nil, errBadReply
	}
	return l, nil
}

// localBoard is the board of a process that has no Redis.
type localBoard map[catalog.Name]posting

type posting struct {
	state string
	ends  clock.Instant
}

func (b localBoard) visit(_ context.Context, turn time.Duration, edits []edit) (*listing, error) {
	now := clock.Now()
	maps.DeleteFunc(b, func(_ catalog.Name, p posting) bool { return p.ends < now })
	for _, e := range edits {
		p := b[e.name]
		if p.state == e.old {
			p.state = e.new
		}
		b[e.name] = posting{p.state, max(p.ends, now+e.life)}
	}
	l := &listing{polls: turn > 0, states: make(map[catalog.Name]string, len(b))}
	for name, p := range b {
		l.states[name] = p.state
	}
	return l, nil
}
