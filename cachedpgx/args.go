package cachedpgx

import (
	"database/sql/driver"
	"encoding/binary"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// maxArgDepth bounds the nesting of an argument, which may be cyclic.
const maxArgDepth = 12

// trustedTypes, by package, have methods that pgx calls, and whose answers follow from the value alone.
var trustedTypes = map[string][]string{
	"time":                    {"Time", "Duration", "Month", "Weekday"},
	"math/big":                {"Int"},
	"net":                     {"IP", "HardwareAddr"},
	"encoding/json":           {"RawMessage", "Number"},
	"encoding/json/jsontext":  {"Value"},
	"github.com/google/uuid":  {"NullUUID"},
	"github.com/jackc/pgx/v5": {"QueryExecMode"},
	"database/sql":            strings.Fields("Null NullBool NullByte NullFloat64 NullInt16 NullInt32 NullInt64 NullString NullTime"),
	"github.com/lib/pq":       strings.Fields("BoolArray ByteaArray Float32Array Float64Array Int32Array Int64Array StringArray GenericArray"),
	"github.com/jackc/pgx/v5/pgtype": strings.Fields(`Bool Int2 Int4 Int8 Uint32 Uint64 Float4 Float8 Numeric Text UUID
		Date Time Timestamp Timestamptz Interval InfinityModifier FlatArray`),
}

// encodingMethod matches the methods through which pgx, or its JSON and XML encoders, let a type say what to send.
var encodingMethod = regexp.MustCompile(`Value$|^Marshal|^Append|^(?:String|Error|RewriteQuery|SkipUnderlyingTypePlan|ArrayDelimiter|Dimensions|IsNull)$`)

// typeLabels remembers the result of typeLabel for each reflect.Type.
var typeLabels sync.Map

func (pgxDialect) AppendArg(key []byte, arg driver.Value) ([]byte, bool) {
	return appendTyped(key, reflect.ValueOf(arg), 0)
}

// Rewrites trusts pgx's own rewriters, for named and struct arguments, which only number the placeholders.
func (pgxDialect) Rewrites(args []driver.NamedValue) bool {
	return slices.ContainsFunc(args, func(arg driver.NamedValue) bool {
		_, ok := arg.Value.(pgx.QueryRewriter)
		return ok && reflect.TypeOf(arg.Value).PkgPath() != reflect.TypeFor[pgx.NamedArgs]().PkgPath()
	})
}

// appendTyped appends a value with its type, since pgx sends the same bits differently for different types.
func appendTyped(key []byte, v reflect.Value, depth int) ([]byte, bool) {
	if !v.IsValid() {
		return appendText(key, ""), true
	}
	cached, ok := typeLabels.Load(v.Type())
	if !ok {
		cached, _ = typeLabels.LoadOrStore(v.Type(), typeLabel(v.Type(), 0))
	}
	label := cached.(string)
	if label == "" {
		return key, false
	}
	return appendValue(appendText(key, label), v, depth)
}

// typeLabel names a type and all that it is made of. It is empty for a type that is not supported.
func typeLabel(t reflect.Type, depth int) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	isUUID := name == "UUID" && t.Kind() == reflect.Array && t.ConvertibleTo(reflect.TypeFor[[16]byte]())
	trusted := isUUID || slices.Contains(trustedTypes[t.PkgPath()], name)
	opaque := !trusted && encodesItself(t)
	if depth > maxArgDepth || opaque || t == reflect.TypeFor[pgx.QueryResultFormats]() {
		return ""
	}
	var parts []reflect.Type
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		parts = append(parts, t.Elem())
	case reflect.Struct:
		if !trusted {
			return ""
		}
		for field := range t.Fields() {
			if field.IsExported() {
				parts = append(parts, field.Type)
			}
		}
	case reflect.Map, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.Uintptr, reflect.UnsafePointer:
		return ""
	}
	label := t.PkgPath() + " " + t.String() + " " + t.Kind().String()
	for _, part := range parts {
		inner := typeLabel(part, depth+1)
		if inner == "" {
			return ""
		}
		label += "(" + inner + ")"
	}
	return label
}

func encodesItself(t reflect.Type) bool {
	for method := range reflect.PointerTo(t).Methods() {
		if encodingMethod.MatchString(method.Name) {
			return true
		}
	}
	return false
}

// appendValue appends a value of a type that has a label.
func appendValue(key []byte, v reflect.Value, depth int) ([]byte, bool) {
	if depth > maxArgDepth {
		return key, false
	}
	switch v.Kind() {
	case reflect.Bool:
		return appendFlag(key, v.Bool()), true
	case reflect.String:
		return appendText(key, v.String()), !sql.Clock(v.String(), sql.PostgreSQL)
	case reflect.Float32, reflect.Float64:
		return binary.BigEndian.AppendUint64(key, math.Float64bits(v.Float())), true
	case reflect.Interface:
		return appendTyped(key, v.Elem(), depth+1)
	case reflect.Pointer:
		key = appendFlag(key, v.IsNil())
		if v.IsNil() {
			return key, true
		}
		return appendValue(key, v.Elem(), depth+1)
	case reflect.Slice:
		key = appendFlag(key, v.IsNil())
		if v.Type().Elem().Kind() == reflect.Uint8 {
			text := string(v.Bytes())
			return appendText(key, text), !sql.Clock(text, sql.PostgreSQL)
		}
		return appendParts(key, v.Len(), v.Index, depth)
	case reflect.Array:
		return appendParts(key, v.Len(), v.Index, depth)
	case reflect.Struct:
		return appendStruct(key, v, depth)
	}
	if v.CanInt() {
		return binary.AppendVarint(key, v.Int()), true
	}
	return binary.AppendUvarint(key, v.Uint()), true
}

func appendStruct(key []byte, v reflect.Value, depth int) ([]byte, bool) {
	if t, ok := reflect.TypeAssert[time.Time](v); ok {
		// The offset decides a timestamp or a date, and a text parameter is given the zone's name too.
		zone, offset := t.Zone()
		key = binary.AppendVarint(binary.AppendVarint(key, t.Unix()), int64(t.Nanosecond()))
		return appendText(binary.AppendVarint(key, int64(offset)), zone), true
	}
	if n, ok := reflect.TypeAssert[big.Int](v); ok {
		return appendText(key, n.Text(16)), true
	}
	for i := range v.NumField() {
		if !v.Field(i).CanInterface() {
			return key, false // a later version of the type has state that we cannot see
		}
	}
	return appendParts(key, v.NumField(), v.Field, depth)
}

func appendParts(key []byte, n int, part func(int) reflect.Value, depth int) ([]byte, bool) {
	key = binary.AppendUvarint(key, uint64(n))
	ok := true
	for i := 0; i < n && ok; i++ {
		key, ok = appendValue(key, part(i), depth+1)
	}
	return key, ok
}

func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}

func appendFlag(key []byte, set bool) []byte {
	if set {
		return append(key, 1)
	}
	return append(key, 0)
}
