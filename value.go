package cachedsql

import (
	"database/sql/driver"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/codec"
)

// pack makes a fragment's value into a result of one cell, whose column is named for the value's type.
func pack[T any](value T) (*codec.Result, error) {
	result := &codec.Result{Columns: []codec.Column{{Name: reflect.TypeFor[T]().String()}}}
	if v := reflect.ValueOf(&value).Elem(); v.Kind() == reflect.String {
		result.Cells = []driver.Value{v.String()}
		return result, nil
	}
	data, err := msgpack.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("cachedsql: a %s cannot be cached: %w", reflect.TypeFor[T](), err)
	}
	result.Cells = []driver.Value{data}
	return result, nil
}

func unpack[T any](e *entry) (value T, ok bool) {
	if e == nil || len(e.result.Cells) != 1 || e.result.Columns[0].Name != reflect.TypeFor[T]().String() {
		return value, false
	}
	switch cell := e.result.Cells[0].(type) {
	case string:
		v := reflect.ValueOf(&value).Elem()
		if ok = v.Kind() == reflect.String; ok {
			v.SetString(cell)
		}
	case []byte:
		ok = msgpack.Unmarshal(cell, &value) == nil
	}
	return value, ok
}
