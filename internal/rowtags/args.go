package rowtags

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"

	"github.com/cachedsql/cachedsql/invalidate"
)

// positional reports whether each of a statement's placeholders takes the argument at its own position.
// pgx takes options from the front of the list, and SQLite matches names first.
func positional(args []driver.NamedValue, placeholders int) bool {
	for i := range args {
		if args[i].Name != "" {
			return false
		}
	}
	return len(args) == placeholders
}

// argument reads a value as the driver will send it. pgx is given its arguments unconverted.
func argument(v driver.Value) datum {
	switch v := v.(type) {
	case nil:
		return datum{kind: null}
	case int64:
		return datum{kind: integer, n: v}
	case string:
		return datum{kind: text, s: v}
	case sql.NullInt64, sql.NullInt32, sql.NullInt16, sql.NullString:
		// These cannot fail.
		inner, _ := v.(driver.Valuer).Value()
		return argument(inner)
	}
	return reflected(reflect.ValueOf(v))
}

var uuidType = reflect.TypeFor[[16]byte]()

func reflected(given reflect.Value) datum {
	v, bare := reflect.Indirect(given), given.Type().NumMethod() == 0
	switch {
	case !v.IsValid() && bare:
		return datum{kind: null}
	case v.Kind() == reflect.Array && v.CanConvert(uuidType):
		return uuidArray(given)
	case !bare:
		// Any method may be one that the driver encodes with.
	case v.CanInt():
		return datum{kind: integer, n: v.Int()}
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return datum{kind: integer, n: int64(v.Uint())}
	case v.Kind() == reflect.String:
		return datum{kind: text, s: v.String()}
	}
	return datum{}
}

// uuidArray reads an array of 16 bytes, if each form in which the driver may send it says the same.
func uuidArray(v reflect.Value) datum {
	d := datum{kind: uuid}
	for i := range d.id {
		d.id[i] = byte(reflect.Indirect(v).Index(i).Uint())
	}
	if v.Type().NumMethod() == 0 {
		return d
	}
	valuer, ok := reflect.TypeAssert[driver.Valuer](v)
	if !ok {
		return datum{}
	}
	sent, err := valuer.Value()
	if s, _ := sent.(string); err != nil || parseUUID(s) != d {
		return datum{}
	}
	if stringer, ok := valuer.(fmt.Stringer); ok && parseUUID(stringer.String()) != d {
		return datum{}
	}
	return d
}

// appendElements appends the elements of an argument that is sent as an array. It appends nothing for any
// other, or for one too long to tag.
func appendElements(dst []datum, arg driver.Value) []datum {
	v := reflect.ValueOf(arg)
	if v.Kind() != reflect.Slice || v.Type().NumMethod() > 0 || v.Len() > invalidate.MaxTags ||
		v.Type().Elem().Kind() == reflect.Uint8 {
		return dst
	}
	for i := range v.Len() {
		dst = append(dst, reflected(v.Index(i)))
	}
	return dst
}

// cell reads a value of a result.
func cell(v driver.Value) datum {
	if b, ok := v.([]byte); ok && len(b) <= maxText {
		return datum{kind: text, s: string(b)}
	}
	return argument(v)
}
