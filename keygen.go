package cachedsql

import (
	"crypto/sha1" //nolint:gosec // The log's random epoch salts it, so a collision cannot be prepared.
	"crypto/sha256"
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
	if q.stmt != nil {
		protocol = 'p'
	}
	key = appendText(key, protocol, q.hints.scope)

	for i := range q.args {
		arg := &q.args[i]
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

// sharedKey names an entry in the shared tier. The in-process tier compares the parts themselves.
func sharedKey(prefix string, epoch uint64, s *search) string {
	parts := make([]byte, 0, 512)
	parts = appendNumber(parts, 'e', epoch)
	parts = appendText(parts, 'i', s.identity)
	parts = appendText(parts, 'q', s.subject)
	sum := sha1.Sum(append(parts, s.key...)) //nolint:gosec // See the import.
	return prefix + ":" + hex.EncodeToString(sum[:])
}

// digest shortens a list of texts that has no salt.
func digest(parts ...string) string {
	var all []byte
	for _, part := range parts {
		all = appendText(all, 's', part)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:16])
}
