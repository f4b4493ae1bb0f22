// Package value copies callers' Go values into and out of the cache.
//
// A copy equals its original in every type, dynamic or static, in what is nil and what is empty, and in time
// zones. A value that cannot be copied so is refused, and its caller goes on with the original. Callers therefore
// see the same value whether or not the cache was used. A copy lacks only what has no meaning in another process:
// monotonic clock readings, spare capacity, and which pointers were equal.
package value

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"

	"github.com/cachedsql/cachedsql/codec"
)

// Every error from Pack matches one of these.
var (
	ErrTooLarge = errors.New("cachedsql: the value is larger than cache_max_result (Options.MaxResultBytes)")
	ErrInexact  = errors.New("cachedsql: the value would not come back from the cache as it is")
)

// Pack makes a value into a result of one cell, whose column is named KindOf[T]. It also returns the copy that
// readers of the result will get. After an error it returns the original value, which is good to use uncached.
func Pack[T any](original T, maxBytes int64) (*codec.Result, T, error) {
	kind := kindFor[T]()
	cell, err := encodeCell(reflect.ValueOf(&original).Elem(), kind, maxBytes)
	if errors.Is(err, ErrTooLarge) {
		return nil, original, ErrTooLarge
	}
	var copied T
	if err == nil {
		copied, err = Unpack[T](cell)
	}
	if err != nil {
		return nil, original, fmt.Errorf("%w: %s: %w", ErrInexact, reflect.TypeFor[T](), err)
	}
	return &codec.Result{Columns: []codec.Column{{Name: kind.name}}, Cells: []driver.Value{cell}}, copied, nil
}

// encodeCell leaves a string as it is. Strings cannot be changed, so all readers can share one.
func encodeCell(v reflect.Value, kind *kind, maxBytes int64) (driver.Value, error) {
	if v.Kind() == reflect.String {
		if int64(v.Len()) > maxBytes {
			return nil, ErrTooLarge
		}
		return v.String(), nil
	}
	e := encoder{kind: kind, maxBytes: maxBytes}
	err := e.value(v)
	return e.data, err
}

// Unpack copies the value out of a cell that Pack made for the same kind. It can fail for another process's cell,
// for example if this process lacks a time zone that the value uses. The caller should treat that as a miss.
func Unpack[T any](cell driver.Value) (T, error) {
	var copied, zero T
	v := reflect.ValueOf(&copied).Elem()
	if text, ok := cell.(string); ok && v.Kind() == reflect.String {
		v.SetString(text)
		return copied, nil
	}
	data, _ := cell.([]byte)
	if err := decode(data, kindFor[T](), v); err != nil {
		return zero, fmt.Errorf("cachedsql: reading a cached %s: %w", v.Type(), err)
	}
	return copied, nil
}
