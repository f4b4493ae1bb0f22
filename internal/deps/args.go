package deps

import (
	dbsql "database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// arguments gives the values of a statement's placeholders in one execution.
type arguments struct {
	list []driver.NamedValue
	// untrusted has the positions of those whose value in a column is not known.
	untrusted map[int]bool
}

// castClasses gives the class of column that each cast leaves a value fit for.
var castClasses = [...]catalog.Type{sql.ToInteger: catalog.Integer, sql.ToUUID: catalog.UUID, sql.ToText: catalog.ExactText}

// suits reports whether a value's cast, if it has one, changes nothing for a column of the given class.
func suits(v sql.Value, class catalog.Type) bool {
	return v.Cast == sql.NoCast || castClasses[v.Cast] == class
}

// datum returns what is sent for a value that meets a column of the given class.
func (a arguments) datum(v sql.Value, class catalog.Type) datum {
	switch {
	case !suits(v, class):
	case v.Kind == sql.NullValue:
		return datum{kind: null}
	case v.Kind == sql.IntegerValue:
		return datum{kind: integer, n: v.Int}
	case v.Kind == sql.TextValue:
		return datum{kind: text, s: v.Text}
	case v.Kind == sql.ParamValue && !a.untrusted[v.Arg]:
		return argument(a.list[v.Arg].Value)
	}
	return datum{}
}

// sent returns the values of a match as they are sent, in the empty buffer if they fit. It returns none if they are
// of several kinds, because MySQL compares a mixed list as floats.
func (a arguments) sent(buffer []datum, values []sql.Value, class catalog.Type) []datum {
	for _, v := range values {
		if v.Kind != sql.ArrayValue {
			buffer = append(buffer, a.datum(v, class))
		} else if suits(v, class) && !a.untrusted[v.Arg] {
			buffer = appendElements(buffer, a.list[v.Arg].Value)
		}
	}
	if slices.ContainsFunc(buffer, func(d datum) bool { return d.kind != buffer[0].kind }) {
		return nil
	}
	return buffer
}

// canonical is sent with each value in its canonical form. It returns none unless all are certain.
func (a arguments) canonical(buffer []datum, t *table, m match) []datum {
	if len(m.values) > invalidate.MaxTags {
		return nil
	}
	values := a.sent(buffer, m.values, t.Columns[m.column].Type)
	for i := range values {
		d, certain := t.canonical(m.column, values[i])
		if !certain {
			return nil
		}
		values[i] = d
	}
	return values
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
	case dbsql.NullInt64, dbsql.NullInt32, dbsql.NullInt16, dbsql.NullString:
		// These cannot fail.
		inner, _ := v.(driver.Valuer).Value()
		return argument(inner)
	}
	return reflected(reflect.ValueOf(v))
}

var uuidType = reflect.TypeFor[[16]byte]()

func reflected(given reflect.Value) datum {
	v := reflect.Indirect(given)
	bare := given.Type().NumMethod() == 0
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
