package invalidate

import (
	"context"
	_ "embed"
	"encoding/binary"
	"math"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed exchange.lua
var exchangeSource string

var exchangeScript = redis.NewScript(exchangeSource)

// neededCommands is what an ACL must allow for the script, the shared entries and go-redis.
const neededCommands = "+evalsha +eval +info +time +hget +hmget +hgetall +hset +hdel +unlink +expire +get +set +del " +
	"on keys under the prefix, +select for a database other than 0, and +cluster|slots +command +asking on a Cluster"

// redisLog is the log that processes share. The script has its layout.
type redisLog struct {
	client   redis.Scripter
	keys     []string
	database string
	guest    bool
}

func (l *redisLog) exchange(ctx context.Context, req *request) (*reply, error) {
	if cluster, ok := l.client.(*redis.ClusterClient); ok && req.retry {
		// A dead primary redirects nobody, and go-redis would look for its successor only after a minute.
		cluster.ReloadState(ctx)
	}
	head := pack(nil, []uint64{req.process, req.cursor.Epoch, newToken()}, int64(req.cursor.Position),
		req.lease.Microseconds(), maxLease.Microseconds(), shortGrace.Microseconds(), longGrace.Microseconds(), int64(flag(l.guest)))
	var proposal []byte
	if w := req.proposal; w != nil {
		proposal = pack(nil, []uint64{req.expected, w.token},
			time.Duration(w.from).Microseconds(), time.Duration(w.until).Microseconds())
	}
	args := make([]any, 0, 5+len(req.records))
	args = append(args, head, l.database, packSlots(req.declared), packSlots(req.asked), proposal)
	for i := range req.records {
		args = append(args, req.records[i].encode())
	}

	parts, err := exchangeScript.Run(ctx, l.client, l.keys, args...).Slice()
	if err != nil {
		return nil, err
	}
	rep, err := decodeReply(parts)
	if err != nil {
		return nil, err
	}
	if len(rep.leased) != len(req.asked) {
		return nil, errDamaged
	}
	rep.lease = req.lease
	return rep, nil
}

func pack(b []byte, tokens []uint64, numbers ...int64) []byte {
	for _, token := range tokens {
		b = binary.BigEndian.AppendUint64(b, token)
	}
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func packSlots(slots []slot) []byte {
	b := make([]byte, 0, 2*len(slots))
	for _, s := range slots {
		b = binary.BigEndian.AppendUint16(b, uint16(s))
	}
	return b
}

// words reads packed values by their index.
type words []byte

func (w words) token(i int) uint64  { return binary.BigEndian.Uint64(w[8*i:]) }
func (w words) number(i int) uint64 { return uint64(math.Float64frombits(w.token(i))) }
func (w words) time(i int) logTime  { return micros(int64(w.number(i))) }

func micros(n int64) logTime { return logTime(time.Duration(n) * time.Microsecond) }

func decodeReply(parts []any) (*reply, error) {
	const plainParts, snapshotParts, headerWords = 3, 5, 7
	if len(parts) != plainParts && len(parts) != snapshotParts {
		return nil, errDamaged
	}
	header, _ := parts[0].(string)
	if len(header) != 8*headerWords {
		return nil, errDamaged
	}
	w := words(header)
	rep := &reply{
		head: Stamp{w.token(0), w.number(1)}, now: w.time(2), ready: w.time(3),
		watch: watch{w.token(4), w.time(5), w.time(6)},
	}
	for _, n := range integers(parts[1]) {
		rep.leased = append(rep.leased, micros(n))
	}
	var err error
	if rep.records, err = decodeRecords(parts[2]); err != nil || len(parts) == plainParts {
		return rep, err
	}

	rep.snapshot = &snapshot{floors: map[slot]uint64{}}
	for floors := integers(parts[3]); len(floors) >= 2; floors = floors[2:] {
		rep.snapshot.floors[slot(min(uint64(floors[0]), uint64(slotSchema)))] = uint64(floors[1])
	}
	rep.snapshot.opens, err = decodeRecords(parts[4])
	return rep, err
}

func integers(part any) []int64 {
	list, _ := part.([]any)
	numbers := make([]int64, len(list))
	for i, item := range list {
		numbers[i], _ = item.(int64)
	}
	return numbers
}

func decodeRecords(part any) ([]record, error) {
	const prefix = 16
	list, _ := part.([]any)
	records := make([]record, len(list))
	for i, item := range list {
		text, _ := item.(string)
		if len(text) < prefix {
			return nil, errDamaged
		}
		w := words(text)
		r, err := decodeRecord(w[prefix:])
		if err != nil {
			return nil, err
		}
		r.position, r.at = w.number(0), w.time(1)
		records[i] = r
	}
	return records, nil
}
