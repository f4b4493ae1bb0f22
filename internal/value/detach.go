package value

import (
	"bytes"
	"database/sql/driver"
	"math/big"
	"reflect"
	"time"
)

// Detach copies an argument out of the caller's memory. The arguments of cached queries have no maps and no
// cycles, and among them only a big.Int keeps changeable memory in an unexported field.
func Detach(arg driver.Value) driver.Value {
	switch v := arg.(type) {
	case nil, int64, uint64, float64, bool, string, time.Time:
		return arg
	case []byte:
		return bytes.Clone(v)
	}
	return deepCopy(reflect.ValueOf(arg)).Interface()
}

func deepCopy(v reflect.Value) reflect.Value {
	kind := v.Kind()
	switch {
	case kind == reflect.Interface && !v.IsNil():
		return deepCopy(v.Elem())
	case kind == reflect.Pointer && !v.IsNil():
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(deepCopy(v.Elem()))
		return copied
	case kind == reflect.Slice && !v.IsNil(), kind == reflect.Array:
		copied := reflect.New(v.Type()).Elem()
		if kind == reflect.Slice {
			copied.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		}
		for i := range v.Len() {
			copied.Index(i).Set(deepCopy(v.Index(i)))
		}
		return copied
	case kind == reflect.Struct:
		if n, ok := reflect.TypeAssert[big.Int](v); ok {
			return reflect.ValueOf(new(big.Int).Set(&n)).Elem()
		}
		copied := reflect.New(v.Type()).Elem()
		copied.Set(v)
		for _, field := range copied.Fields() {
			if field.CanSet() {
				field.Set(deepCopy(field))
			}
		}
		return copied
	}
	return v
}
