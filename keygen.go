package cachedsql

import (
	"crypto/sha1" //nolint:gosec // The log's random epoch salts it, so a collision cannot be prepared.
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"math"
	"time"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// longestArgs bounds the arguments of a cached query, in bytes.
const longestArgs = 256 << 10

// seed is for the hashes that stay in the process.
var seed = maphash.MakeSeed()

// appendArgs appends an exact form of all that tells one run of a statement from another. Each part has its
// type and length, so that no two lists run together. It returns a reason if the query cannot be cached.
func appendArgs(key []byte, d dialect.Dialect, q *call) (_ []byte, bypass string) {
	// MySQL rounds a FLOAT in its text protocol, but not for a prepared statement.
	protocol := byte('q')
	if q.Prepared != nil {
		protocol = 'p'
	}
	key = appendText(key, protocol, q.search.Hints.Scope)

	for i := range q.Args {
		arg := &q.Args[i]
		if arg.Name != "" {
			key = appendText(key, '=', arg.Name)
		}
		if readsClock(d, arg.Value) {
			return key, "clock"
		}
		var ok bool
		if key, ok = appendValue(key, d, arg.Value); !ok {
			return key, "argument type"
		}
		if len(key) > longestArgs {
			return nil, "long arguments"
		}
	}
	return key, ""
}

func readsClock(d dialect.Dialect, value driver.Value) bool {
	switch v := value.(type) {
	case string:
		return len(v) <= longestArgs && d.Clock(v)
	case []byte:
		return len(v) <= longestArgs && d.Clock(string(v))
	}
	return false
}

func appendValue(key []byte, d dialect.Dialect, value driver.Value) ([]byte, bool) {
	switch v := value.(type) {
	case int64:
		return appendNumber(key, 'i', uint64(v)), true
	case int: // pgx converts no argument.
		return appendNumber(key, 'I', uint64(v)), true
	case string:
		return appendText(key, 's', v[:min(len(v), longestArgs)]), true
	case uint64:
		return appendNumber(key, 'u', v), true
	case nil:
		return append(key, '0'), true
	case bool:
		if v {
			return append(key, 'T'), true
		}
		return append(key, 'F'), true
	case float64:
		return appendNumber(key, 'f', math.Float64bits(v)), true
	case []byte:
		if v == nil {
			return append(key, 'n'), true
		}
		return appendText(key, 'b', v[:min(len(v), longestArgs)]), true
	case time.Time:
		// Drivers send the instant, the wall clock, or this very text, monotonic reading and all.
		_, offset := v.Zone()
		return appendText(appendNumber(key, 't', uint64(offset)), 't', v.String()), true
	}
	return d.AppendArg(append(key, 'd'), value)
}

func appendNumber(key []byte, kind byte, n uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(key, kind), n)
}

func appendText[T string | []byte](key []byte, kind byte, text T) []byte {
	return append(binary.AppendUvarint(append(key, kind), uint64(len(text))), text...)
}

// memoryKey finds an entry in the process, where the parts themselves are then compared.
func memoryKey(statementHash uint64, args []byte) uint64 {
	return statementHash ^ maphash.Bytes(seed, args)
}

// fragmentKey returns what stands for the arguments of a value of Fetch, and its memoryKey.
func fragmentKey(identity, scope, name string) (key []byte, hash uint64) {
	key = appendText(appendText(make([]byte, 0, len(scope)+len(name)+8), 'f', scope), 'k', name)
	return key, memoryKey(maphash.String(seed, identity), key)
}

// sharedKey names an entry in the shared tier.
func (c *Cache) sharedKey(epoch uint64, identity, query string, key []byte) string {
	parts := make([]byte, 0, 512)
	parts = appendNumber(parts, 'e', epoch)
	parts = appendText(parts, 'i', identity)
	parts = appendText(parts, 'q', query)
	sum := sha1.Sum(append(parts, key...)) //nolint:gosec // See the import.
	return string(hex.AppendEncode(append(append(parts[:0], c.opts.Prefix...), ':'), sum[:]))
}
