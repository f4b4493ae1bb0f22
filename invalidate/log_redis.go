package invalidate

import (
	"context"
	_ "embed"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

//go:embed exchange.lua
var exchangeSource string

var exchangeScript = redis.NewScript(exchangeSource)

// neededCommands is what an ACL must allow for the script, the shared entries and go-redis.
const neededCommands = "+evalsha +eval +info +time +hget +hmget +hgetall +hset +hdel +unlink +expire +get +set +del " +
	"on keys under the prefix, +select for a database other than 0, and +cluster|slots +command +asking on a Cluster"

// redisLog is the log that processes share. exchange.lua describes its layout.
type redisLog struct {
	client   redis.Scripter
	keys     []string
	database string
}

func (l *redisLog) exchange(ctx context.Context, req *request) (*reply, error) {
	if cluster, ok := l.client.(*redis.ClusterClient); ok && req.retry {
		// A dead primary redirects nobody, and go-redis would look for its successor only after a minute.
		cluster.ReloadState(ctx)
	}
	elements, err := exchangeScript.Run(ctx, l.client, l.keys, l.arguments(req)...).Slice()
	if err != nil {
		return nil, err
	}
	return decodeReply(req, elements)
}

// arguments returns the script's ARGV, whose order the comment at the top of exchange.lua gives.
func (l *redisLog) arguments(req *request) []any {
	head := pack(make([]byte, 0, 11*8), []uint64{req.process, req.cursor.Epoch, newToken()}, int64(req.cursor.Position),
		req.lease.Microseconds(), maxLease.Microseconds(), shortGrace.Microseconds(), longGrace.Microseconds(),
		int64(flag(req.register)), int64(len(req.querySlots)), int64(len(req.leaseSlots)))
	var proposal []byte
	if p := req.proposal; p != nil {
		proposal = pack(nil, []uint64{p.replaces, p.token}, p.from.microseconds(), p.until.microseconds())
	}
	args := make([]any, 0, 3+len(req.querySlots)+len(req.leaseSlots)+2*len(req.records))
	args = append(args, head, proposal, "w"+l.database)
	for _, s := range slices.Concat(req.querySlots, req.leaseSlots) {
		args = append(args, "l"+strconv.Itoa(int(s)))
	}
	for _, r := range req.records {
		args = append(args, pack(append(make([]byte, 0, 17), 'o'), []uint64{r.id.process, r.id.serial}))
	}
	for _, r := range req.records {
		args = append(args, r.encode())
	}
	return args
}

// pack appends tokens as they are, and then numbers as doubles, which are the only numbers that Lua has.
func pack(b []byte, tokens []uint64, numbers ...int64) []byte {
	for _, token := range tokens {
		b = binary.BigEndian.AppendUint64(b, token)
	}
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}
