package invalidate

import (
	"context"
	_ "embed"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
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
}

func (l *redisLog) exchange(ctx context.Context, req *request) (*reply, error) {
	if cluster, ok := l.client.(*redis.ClusterClient); ok && req.retry {
		// A dead primary redirects nobody, and go-redis would look for its successor only after a minute.
		cluster.ReloadState(ctx)
	}
	parts, err := exchangeScript.Run(ctx, l.client, l.keys, l.arguments(req)...).Slice()
	if err != nil {
		return nil, err
	}
	return decodeReply(req, parts)
}

func (l *redisLog) arguments(req *request) []any {
	head := pack(make([]byte, 0, 11*8), []uint64{req.process, req.cursor.Epoch, newToken()}, int64(req.cursor.Position),
		req.lease.Microseconds(), maxLease.Microseconds(), shortGrace.Microseconds(), longGrace.Microseconds(),
		int64(flag(req.enlist)), int64(len(req.asked)), int64(len(req.declared)))
	var proposal []byte
	if w := req.proposal; w != nil {
		proposal = pack(nil, []uint64{req.expected, w.token},
			time.Duration(w.from).Microseconds(), time.Duration(w.until).Microseconds())
	}
	args := make([]any, 0, 3+len(req.asked)+len(req.declared)+2*len(req.records))
	args = append(args, head, proposal, "w"+l.database)
	for _, s := range slices.Concat(req.asked, req.declared) {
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

func pack(b []byte, tokens []uint64, numbers ...int64) []byte {
	for _, token := range tokens {
		b = binary.BigEndian.AppendUint64(b, token)
	}
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// words reads packed values by their index.
type words []byte

func (w words) token(i int) uint64  { return binary.BigEndian.Uint64(w[8*i:]) }
func (w words) number(i int) uint64 { return uint64(math.Float64frombits(w.token(i))) }
func (w words) time(i int) logTime  { return micros(int64(w.number(i))) }

func micros(n int64) logTime { return logTime(time.Duration(n) * time.Microsecond) }

func decodeReply(req *request, parts []any) (*reply, error) {
	const headerWords, snapshotParts = 8, 2
	if len(parts) <= len(req.asked) {
		return nil, errDamaged
	}
	header, _ := parts[0].(string)
	if len(header) != 8*headerWords {
		return nil, errDamaged
	}
	w := words(header)
	rep := &reply{
		head: Stamp{Epoch: w.token(0), Position: w.number(1)}, now: w.time(2), ready: w.time(3),
		watch: watch{w.token(5), w.time(6), w.time(7)}, lease: req.lease,
	}
	for _, n := range integers(parts[1 : 1+len(req.asked)]) {
		rep.leased = append(rep.leased, micros(n))
	}
	parts = parts[1+len(req.asked):]

	var err error
	if hasSnapshot := w.number(4) != 0; hasSnapshot {
		if len(parts) < snapshotParts {
			return nil, errDamaged
		}
		if rep.snapshot, err = decodeSnapshot(parts[0], parts[1]); err != nil {
			return nil, err
		}
		parts = parts[snapshotParts:]
	}
	rep.records, err = decodeRecords(parts)
	return rep, err
}

func decodeSnapshot(floorsPart, opensPart any) (s *snapshot, err error) {
	pairs, _ := floorsPart.([]any)
	opens, _ := opensPart.([]any)
	s = &snapshot{floors: map[slot]uint64{}}
	for floors := integers(pairs); len(floors) >= 2; floors = floors[2:] {
		s.floors[slot(min(uint64(floors[0]), uint64(slotSchema)))] = uint64(floors[1])
	}
	s.opens, err = decodeRecords(opens)
	return s, err
}

func integers(list []any) []int64 {
	numbers := make([]int64, len(list))
	for i, item := range list {
		numbers[i], _ = item.(int64)
	}
	return numbers
}

func decodeRecords(list []any) ([]record, error) {
	const prefix = 16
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
