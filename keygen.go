package cachedsql

import (
	"crypto/sha1" //nolint:gosec // The log's random epoch salts it, so a collision cannot be prepared.
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// longestArgs bounds the arguments of a cached query, in bytes.
const longestArgs = 256 << 10

// keys names entries, for the engine. Keys in the shared tier are part of the stored format.
type keys struct {
	dialect dialect.Dialect
	prefix  string
}

// AppendArgs appends an exact form of all that tells one run of a query from another. Each part has its type and
// length, so that no two lists run together.
func (k *keys) AppendArgs(key []byte, scope string, prepared bool, args []driver.NamedValue) ([]byte, bypass.Reason) {
	// MySQL rounds a FLOAT in its text protocol, but not for a prepared statement.
	protocol := byte('q')
	if prepared {
		protocol = 'p'
	}
	key = appendText(key, protocol, scope)

	for i := range args {
		arg := &args[i]
		if arg.Name != "" {
			key = appendText(key, '=', arg.Name)
		}
		if readsClock(k.dialect, arg.Value) {
			return key, bypass.Clock
		}
		var ok bool
		key, ok = appendValue(key, k.dialect, arg.Value)
		if !ok {
			return key, bypass.ArgumentType
		}
		if len(key) > longestArgs {
			return nil, bypass.LongArguments
		}
	}
	return key, bypass.None
}

// Fragment returns what stands for the arguments of a value of Fetch.
func (*keys) Fragment(scope, name string) []byte {
	key := make([]byte, 0, len(scope)+len(name)+8)
	key = appendText(key, 'f', scope)
	return appendText(key, 'k', name)
}

// Shared names an entry in the shared tier.
func (k *keys) Shared(epoch uint64, identity, query string, args []byte) string {
	parts := make([]byte, 0, 512)
	parts = appendNumber(parts, 'e', epoch)
	parts = appendText(parts, 'i', identity)
	parts = appendText(parts, 'q', query)
	sum := sha1.Sum(append(parts, args...)) //nolint:gosec // See the import.
	return k.prefix + ":" + hex.EncodeToString(sum[:])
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
