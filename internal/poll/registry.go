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

// A registry lists the relations to be polled, each with its last state, and says which process is the leader.
type registry interface {
	// update makes the edits. With a positive term it also tries to make this process the leader for that long, and
	// with a negative one it gives up the lead.
	update(ctx context.Context, term time.Duration, edits []edit) (*listing, error)
}

// An edit keeps a relation listed for at least its life, and replaces its state if that is still the old one. A
// relation that has no baseline yet has the empty state.
type edit struct {
	name     catalog.Name
	life     time.Duration
	old, new string
}

// A listing is a registry's answer to an update.
type listing struct {
	// id changes when the registry has been lost.
	id string
	// leader says that this process is to poll, and states then has every relation. Otherwise it has the relations
	// that were edited, as far as there was room for them.
	leader bool
	states map[catalog.Name]string
}

//go:embed registry.lua
var registrySource string

var (
	registryScript = redis.NewScript(registrySource)
	errBadReply    = errors.New("the list of polled tables came back in a form that is not understood")
)

// redisRegistry is the registry that processes share. registry.lua describes its layout.
type redisRegistry struct {
	client       redis.Scripter
	key, process string
}

// newToken returns a random string of the length that the script expects.
func newToken() string { return rand.Text()[:8] }

func (r *redisRegistry) update(ctx context.Context, term time.Duration, edits []edit) (*listing, error) {
	args := []any{r.process, term.Milliseconds(), newToken(), maxRelations}
	for _, e := range edits {
		args = append(args, e.name.Schema+"\x00"+e.name.Name, e.life.Milliseconds(), e.old, e.new)
	}
	// The call runs in a goroutine of its own, because a user's client may ignore its context.
	replied := make(chan *redis.Cmd, 1)
	go func() { replied <- registryScript.Run(ctx, r.client, []string{r.key}, args...) }()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case reply := <-replied:
		return decodeListing(reply)
	}
}

// decodeListing accepts only what the script sends. A relation that went missing on the way would not be polled.
func decodeListing(reply *redis.Cmd) (*listing, error) {
	// Cmd.StringSlice would not do, since it turns numbers into strings.
	values, err := reply.Slice()
	if err != nil {
		return nil, err
	}
	var elements []string
	for _, value := range values {
		if text, ok := value.(string); ok {
			elements = append(elements, text)
		}
	}
	if len(elements) != len(values) || len(elements) == 0 || len(elements)%2 != 0 {
		return nil, errBadReply
	}
	role, count, _ := strings.Cut(elements[1], " ")
	list := &listing{id: elements[0], leader: role == "leader", states: map[catalog.Name]string{}}
	for pair := range slices.Chunk(elements[2:], 2) {
		schema, name, ok := strings.Cut(pair[0], "\x00")
		if !ok {
			return nil, errBadReply
		}
		list.states[catalog.Name{Schema: schema, Name: name}] = pair[1]
	}
	knownRole := list.leader || role == "standby"
	if !knownRole || count != strconv.Itoa(len(elements)/2-1) {
		return nil, errBadReply
	}
	return list, nil
}

// localRegistry is the registry of a process that has no Redis. Only the poller's goroutine uses it.
type localRegistry map[catalog.Name]localEntry

type localEntry struct {
	state   string
	expires clock.Instant
}

func (r localRegistry) update(_ context.Context, term time.Duration, edits []edit) (*listing, error) {
	now := clock.Now()
	maps.DeleteFunc(r, func(_ catalog.Name, entry localEntry) bool { return entry.expires < now })
	for _, e := range edits {
		entry := r[e.name]
		if entry.state == e.old {
			entry.state = e.new
		}
		r[e.name] = localEntry{entry.state, max(entry.expires, now+e.life)}
	}
	list := &listing{leader: term > 0, states: make(map[catalog.Name]string, len(r))}
	for name, entry := range r {
		list.states[name] = entry.state
	}
	return list, nil
}
