package value

import (
	"reflect"
	"testing"
)

type Base struct{ ID int }

type Extra struct{ Note string }

type item struct {
	Base
	Name   string `msgpack:"name,omitempty"`
	Parent *item
	Tags   map[string][]Base
}

func comesBack[T any](t *testing.T, value, want T) {
	t.Helper()
	if _, got, err := Pack(value, 1<<20); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v; want %#v", got, err, want)
	}
}

func TestStructsComeBackWhole(t *testing.T) {
	items := []item{{Base{1}, "", &item{Name: "parent"}, map[string][]Base{"x": {{2}}}}, {}}
	comesBack(t, items, items)

	type optional struct {
		*Extra
		Name string `msgpack:",omitempty"`
	}
	comesBack(t, optional{}, optional{})
}

func TestAStructInAnInterfaceKeepsTheNamesOfItsFields(t *testing.T) {
	comesBack(t, []any{Extra{"a"}}, []any{map[string]any{"Note": "a"}})
}
