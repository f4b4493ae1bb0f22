package value

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/digest"
	"github.com/cachedsql/cachedsql/internal/testenv"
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

type (
	object map[string]any
	date   time.Time
	hidden struct{ Shown int }
	// secret keeps its text out of the store, but loses any capitals.
	secret string
)

func (s secret) MarshalMsgpack() ([]byte, error) { return msgpack.Marshal(strings.ToUpper(string(s))) }

func (s *secret) UnmarshalMsgpack(data []byte) error {
	var text string
	err := msgpack.Unmarshal(data, &text)
	*s = secret(strings.ToLower(text))
	return err
}

func same[T any](t *testing.T, value T) {
	t.Helper()
	comesBack(t, value, value)
}

func document() map[string]any {
	at := time.Unix(1700000000, 5)
	return map[string]any{
		"numbers": []any{7, int8(7), int64(7), uint(7), uint64(math.MaxUint64), math.MinInt64, 7.0, float32(7), time.Second},
		"text":    []any{"", "a", []byte("a"), json.Number("7"), json.RawMessage("{}"), []string{"a"}},
		"nil":     []any{nil, []byte(nil), []any(nil), map[string]any(nil), (*int)(nil)},
		"empty":   []any{[]byte{}, []any{}, map[string]any{}, []string{}},
		"times":   []any{time.Time{}, at, at.UTC(), at.In(time.FixedZone("X", 90)), &at},
		"nested":  []map[string]any{{"a": map[int][]bool{1: {true}}, "b": map[any]any{1: 2, "1": nil}}},
	}
}

func TestValuesComeBackExactly(t *testing.T) {
	same(t, document())
	same[any](t, document())
	same[any](t, "text")
	same[any](t, nil)
	same(t, object{"inner": object{"list": []object{{"n": 1}}}})
	same(t, struct {
		Extra Extra
		Any   any
	}{Any: &Extra{"a"}})
	same(t, struct {
		hidden
		time.Time
		Day      date
		Null     sql.NullTime
		ID       [2]byte
		Empty    []struct{}
		Callback func()
		unset    int
	}{hidden: hidden{1}, Time: time.Unix(1, 0).UTC(), Day: date(time.Unix(2, 0)), ID: [2]byte{1, 2}, Empty: make([]struct{}, 9)})
	same(t, []*big.Int{big.NewInt(-5), new(big.Int), nil})
	same(t, map[netip.Addr]net.IP{netip.MustParseAddr("192.0.2.1"): {192, 0, 2, 1}})
	same(t, []secret{"abc", ""})
}

func TestFloatsKeepTheirBitsAndTimesTheirZones(t *testing.T) {
	berlin := testenv.Must(time.LoadLocation("Europe/Berlin"))
	now := time.Now()
	_, got, err := Pack([]any{math.NaN(), math.Copysign(0, -1), now, now.In(berlin)}, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	if !math.IsNaN(got[0].(float64)) || !math.Signbit(got[1].(float64)) || got[2] != any(now.Round(0)) {
		t.Errorf("got %v", got)
	}
	if zoned := got[3].(time.Time); !zoned.Equal(now) || zoned.Location().String() != "Europe/Berlin" {
		t.Errorf("got %v", zoned)
	}
}

func refused[T any](t *testing.T, value T) {
	t.Helper()
	result, got, err := Pack(value, 1<<20)
	if result != nil || !errors.Is(err, ErrInexact) || !reflect.DeepEqual(got, value) {
		t.Errorf("a %T gave the error %v", value, err)
	}
}

func TestValuesThatWouldChangeAreRefused(t *testing.T) {
	refused(t, []any{Extra{"a"}})
	refused(t, []any{time.March})
	refused(t, []error{io.EOF})
	refused(t, struct{ private int }{1})
	refused(t, struct{ *hidden }{&hidden{1}})
	refused(t, struct {
		Password string `msgpack:"-"`
	}{"a"})
	refused(t, map[*int]int{new(1): 1})
	refused(t, make(chan int))
	refused(t, []secret{"Abc"})
	cyclic := &item{}
	cyclic.Parent = cyclic
	refused(t, cyclic)
}

func TestATypesOwnEncodingIsUsed(t *testing.T) {
	result, _, err := Pack([]secret{"abc"}, 100)
	if err != nil || bytes.Contains(result.Cells[0].([]byte), []byte("abc")) {
		t.Errorf("stored %v, %v", result, err)
	}
}

func TestTooLargeAValueIsReturnedAsItIs(t *testing.T) {
	large := []any{7, make([]byte, 100)}
	if result, got, err := Pack(large, 100); result != nil || !errors.Is(err, ErrTooLarge) || &got[0] != &large[0] {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestKindsDifferFromThoseOfTheMsgpackEncoding(t *testing.T) {
	// The releases that stored values as msgpack gave an int this kind.
	if KindOf[int]() == digest.Of("", "int", "int") {
		t.Error("a value in the earlier encoding would be misread")
	}
}

func TestDamagedValuesDoNotPanic(t *testing.T) {
	result, _, err := Pack(document(), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	data := result.Cells[0].([]byte)
	for i := range data {
		if _, err := Unpack[map[string]any](data[:i]); err == nil {
			t.Errorf("no error after a cut at %d", i)
		}
		for bit := range 8 {
			flipped := bytes.Clone(data)
			flipped[i] ^= 1 << bit
			_, _ = Unpack[map[string]any](flipped) // The entry's checksum is what notices a flip.
		}
	}
}
