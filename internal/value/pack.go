// Package value copies callers' Go values into and out of the cache.
package value

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/codec"
)

// ErrTooLarge is from Pack.
var ErrTooLarge = errors.New("cachedsql: the value is larger than cache_max_result (Options.MaxResultBytes)")

// Pack makes a fragment's value into a result of one cell, whose column is named for the value's type. It also
// returns the copy that readers of the result will get.
func Pack[T any](value T, maxBytes int64) (_ *codec.Result, copied T, err error) {
	var cell driver.Value
	if v := reflect.ValueOf(&value).Elem(); v.Kind() != reflect.String {
		buffer := boundedBuffer{room: maxBytes}
		encoder := msgpack.NewEncoder(&buffer)
		encoder.UseArrayEncodedStructs(kindFor[T]().fixed)
		err = encoder.Encode(value)
		cell = buffer.data
	} else if cell = v.String(); int64(v.Len()) > maxBytes {
		err = ErrTooLarge
	}
	if err == nil {
		copied, err = Unpack[T](cell)
	}
	switch {
	case errors.Is(err, ErrTooLarge):
		return nil, value, ErrTooLarge
	case err != nil:
		return nil, value, fmt.Errorf("cachedsql: a %s cannot be cached: %w", reflect.TypeFor[T](), err)
	}
	return &codec.Result{Columns: []codec.Column{{Name: KindOf[T]()}}, Cells: []driver.Value{cell}}, copied, nil
}

// Unpack takes a cell that Pack made for the same kind.
func Unpack[T any](cell driver.Value) (value T, err error) {
	switch cell := cell.(type) {
	case string:
		reflect.ValueOf(&value).Elem().SetString(cell)
	case []byte:
		err = msgpack.Unmarshal(cell, &value)
	}
	return value, err
}

// A boundedBuffer also stops the encoding of a value that contains itself.
type boundedBuffer struct {
	data []byte
	room int64
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.room -= int64(len(p)); b.room < 0 {
		return 0, ErrTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
