package codec

import (
	"bytes"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

var berlin = testenv.Must(time.LoadLocation("Europe/Berlin"))

func entryOf(cells ...driver.Value) *Entry {
	return &Entry{Result: Result{Columns: []Column{{Name: "v"}}, Cells: cells}}
}

func sample() *Entry {
	at := time.Unix(1700000000, 123456789)
	return &Entry{
		Epoch: math.MaxUint64, Position: 300, Tags: []uint64{1, 1 << 40}, Created: at, TTL: time.Minute, Cost: 1500,
		Result: Result{
			Columns: []Column{
				{Name: "a", DatabaseType: "DECIMAL", ScanType: reflect.TypeFor[string](), Precision: 10, Scale: -2, HasPrecision: true},
				{Name: "b", Length: math.MaxInt64, HasLength: true, Nullable: true, HasNullable: true},
			},
			Cells: []driver.Value{
				nil, true, int64(-129), int64(7), uint64(7), float32(1.5), 3.0, math.Copysign(0, -1),
				"é", "", []byte{0}, []byte{}, []byte(nil), time.Time{}, at.UTC(), at,
				at.In(berlin), at.In(time.FixedZone("X", -90)),
			},
		},
	}
}

// exact spells out all that a caller can learn about a cell.
func exact(v driver.Value) string {
	switch v := v.(type) {
	case float32:
		return fmt.Sprint("float32 ", math.Float32bits(v))
	case float64:
		return fmt.Sprint("float64 ", math.Float64bits(v))
	case time.Time:
		return fmt.Sprint(v, v.Unix(), v.Location(), v.Location() == time.UTC, v.Location() == time.Local, reflect.ValueOf(v).IsZero(), v.AddDate(0, 6, 0))
	}
	return fmt.Sprintf("%T %#v", v, v)
}

func requireSame(t rapid.TB, got, want *Entry) {
	t.Helper()
	if len(got.Result.Cells) != len(want.Result.Cells) {
		t.Fatalf("%d cells, want %d", len(got.Result.Cells), len(want.Result.Cells))
	}
	for i, v := range want.Result.Cells {
		if g, w := exact(got.Result.Cells[i]), exact(v); g != w {
			t.Fatalf("cell %d is %s, want %s", i, g, w)
		}
	}
	g, w := *got, *want
	g.Result.Cells, w.Result.Cells = nil, nil
	if !reflect.DeepEqual(g, w) {
		t.Fatalf("got %+v, want %+v", g, w)
	}
}

func TestFormatVersion1IsStable(t *testing.T) {
	const golden = "01cfffffffffffffffffcd012c9201cf0000010000000000ce6553f100ce075bcd15cf0000000df8475800cd05dc9297a161" +
		"a7444543494d414c0e000afe0497a162a000cf7fffffffffffffff00000bdc0012c0c3d1ff7f079107ca3fc00000cb400800" +
		"0000000000cb8000000000000000a2c3a9a0c40100c4009093d3fffffff1886e0900000093ce6553f100ce075bcd150093ce" +
		"6553f100ce075bcd150195ce6553f100ce075bcd1503ad4575726f70652f4265726c696ecd0e1095ce6553f100ce075bcd1502a158d0a6cf320896c3e5a6f0f4"
	data := testenv.Must(Encode("key", sample()))
	if got := hex.EncodeToString(data); got != golden {
		t.Errorf("encoded as %s", got)
	}
	requireSame(t, testenv.Must(Decode("key", testenv.Must(hex.DecodeString(golden)))), sample())

	const types = "[<nil> interface {} *interface {} bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 " +
		"string []uint8 time.Time sql.RawBytes sql.NullBool sql.NullInt64 sql.Null[uint64] sql.NullFloat64 sql.NullString sql.NullTime"
	if got := fmt.Sprint(scanTypes); !strings.HasPrefix(got, types) {
		t.Errorf("scan types were renumbered: %s", got)
	}
}

func TestEncodingIsPlainMsgpack(t *testing.T) {
	dec := msgpack.NewDecoder(bytes.NewReader(testenv.Must(Encode("key", sample()))))
	for range 11 {
		if _, err := dec.DecodeInterface(); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := dec.DecodeInterface(); !errors.Is(err, io.EOF) {
		t.Errorf("after the checksum: %v", err)
	}
}

func drawCell(t *rapid.T) driver.Value {
	switch rapid.IntRange(0, 9).Draw(t, "type") {
	case 0:
		return rapid.SampledFrom([]driver.Value{nil, true, false, []byte(nil), []byte{}, time.Time{}, math.NaN()}).Draw(t, "special")
	case 1:
		return rapid.Int64().Draw(t, "int")
	case 2:
		return rapid.Uint64().Draw(t, "uint")
	case 3:
		return math.Float32frombits(rapid.Uint32().Draw(t, "bits"))
	case 4:
		return math.Float64frombits(rapid.Uint64().Draw(t, "bits"))
	case 5:
		return string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
	case 6:
		return rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
	case 7:
		long := strings.Repeat("x", rapid.SampledFrom([]int{31, 32, 255, 256, 65535, 65536}).Draw(t, "length"))
		return rapid.SampledFrom([]driver.Value{long, []byte(long)}).Draw(t, "long")
	}
	fixed := time.FixedZone(rapid.SampledFrom([]string{"", "UTC", "Local", "CET"}).Draw(t, "name"), rapid.IntRange(-90000, 90000).Draw(t, "offset"))
	loc := rapid.SampledFrom([]*time.Location{time.UTC, time.Local, berlin, fixed}).Draw(t, "zone")
	return time.Unix(rapid.Int64Range(-1<<44, 1<<44).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanoseconds")).In(loc)
}

func TestRoundTripIsExact(t *testing.T) {
	column := rapid.Custom(func(t *rapid.T) Column {
		text, number, flag := rapid.String(), rapid.Int64(), rapid.Bool()
		return Column{
			text.Draw(t, "name"), text.Draw(t, "type"), rapid.SampledFrom(scanTypes).Draw(t, "scan"),
			number.Draw(t, "length"), number.Draw(t, "precision"), number.Draw(t, "scale"),
			flag.Draw(t, "nullable"), flag.Draw(t, "hasLength"), flag.Draw(t, "hasPrecision"), flag.Draw(t, "hasNullable"),
		}
	})
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		e := &Entry{Epoch: rapid.Uint64().Draw(t, "epoch"), TTL: time.Duration(rapid.Int64().Draw(t, "ttl"))}
		e.Tags = append(e.Tags, rapid.SliceOf(rapid.Uint64()).Draw(t, "tags")...)
		e.Result.Columns = rapid.SliceOfN(column, 1, 5).Draw(t, "columns")
		for range len(e.Result.Columns) * rapid.IntRange(0, 8).Draw(t, "rows") {
			e.Result.Cells = append(e.Result.Cells, drawCell(t))
		}
		requireSame(t, testenv.Must(Decode("k", testenv.Must(Encode("k", e)))), e)
	})
}

func TestDecodedCellsOwnTheirMemory(t *testing.T) {
	want := table(20000)
	data := testenv.Must(Encode("k", want))
	got := testenv.Must(Decode("k", data))
	clear(data)
	runtime.GC()
	testenv.Must(Decode("k", testenv.Must(Encode("k", table(20001))))) // reuses whatever was wrongly freed
	if !reflect.DeepEqual(got.Result, want.Result) {
		t.Error("cells changed after Decode")
	}

	got = testenv.Must(Decode("k", testenv.Must(Encode("k", entryOf([]byte("a"), "b")))))
	_ = append(got.Result.Cells[0].([]byte), "zz"...)
	if got.Result.Cells[1] != "b" {
		t.Error("appending to one cell changed the next")
	}
}

func TestLocalMeansTheReadersZone(t *testing.T) {
	defer func(loc *time.Location) { time.Local = loc }(time.Local)
	data := testenv.Must(Encode("k", entryOf(time.Unix(5, 0))))
	time.Local = berlin
	if got := testenv.Must(Decode("k", data)).Result.Cells[0]; got != driver.Value(time.Unix(5, 0)) {
		t.Errorf("got %v", got)
	}
}

func TestEncodeRefusesWhatItCannotKeep(t *testing.T) {
	// A zone file with one rule, +01:00, and no transitions.
	rules := append([]byte("TZif"), make([]byte, 32)...)
	rules = append(rules, 0, 0, 0, 1, 0, 0, 0, 4, 0, 0, 0x0e, 0x10, 0, 0, 'A', 'B', 'C', 0)
	custom := func(name string) *Entry {
		return entryOf(time.Unix(0, 0).In(testenv.Must(time.LoadLocationFromTZData(name, rules))))
	}
	for name, e := range map[string]*Entry{
		"cell type":        entryOf(int32(1)),
		"monotonic clock":  entryOf(time.Now()),
		"unknown zone":     custom("Nowhere/Special"),
		"redefined zone":   custom("Europe/Berlin"),
		"zone named Local": custom("Local"),
		"scan type":        {Result: Result{Columns: []Column{{ScanType: reflect.TypeFor[Entry]()}}}},
		"no columns":       {},
		"half a row":       {Result: Result{Columns: make([]Column, 2), Cells: []driver.Value{nil}}},
	} {
		if _, err := Encode("k", e); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	data := testenv.Must(Encode("k", sample()))
	body := data[:len(data)-checksumSize]
	refuse := func(what string, value []byte) {
		t.Helper()
		if _, err := Decode("k", value); err == nil {
			t.Errorf("%s: no error", what)
		}
	}
	for i := range data {
		refuse(fmt.Sprint("cut at ", i), data[:i])
		for bit := range 8 {
			flipped := bytes.Clone(data)
			flipped[i] ^= 1 << bit
			refuse(fmt.Sprint("flip in byte ", i), flipped)
		}
	}
	for i := range body {
		refuse(fmt.Sprint("sealed after a cut at ", i), seal("k", bytes.Clone(body[:i])))
	}
	refuse("another key", testenv.Must(Encode("other", sample())))
	refuse("another version", seal("k", append([]byte{version + 1}, body[1:]...)))
	refuse("trailing byte", seal("k", append(bytes.Clone(body), 0)))
	refuse("four billion tags", seal("k", []byte{version, 0, 0, 0xdd, 0xff, 0xff, 0xff, 0xff}))
	refuse("other zone rules", seal("k", bytes.Replace(body, []byte("Europe/Berlin"), []byte("Europe/Lisbon"), 1)))
}

// heldBytes is an upper estimate of the heap that r holds.
func heldBytes(r *Result) int {
	total := cap(r.Columns)*int(reflect.TypeFor[Column]().Size()) + cap(r.Cells)*48
	for _, column := range r.Columns {
		total += len(column.Name) + len(column.DatabaseType)
	}
	for _, cell := range r.Cells {
		if v := reflect.ValueOf(cell); v.Kind() == reflect.String || v.Kind() == reflect.Slice {
			total += v.Len()
		}
	}
	return total
}

func FuzzDecode(f *testing.F) {
	for _, e := range []*Entry{sample(), table(2), entryOf()} {
		data := testenv.Must(Encode("k", e))
		f.Add(data[:len(data)-checksumSize])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = Decode("k", body)
		e, err := Decode("k", seal("k", bytes.Clone(body)))
		if err != nil {
			return
		}
		if size := heldBytes(&e.Result); size > 64*len(body) {
			t.Fatalf("%d bytes grew to %d", len(body), size)
		}
		requireSame(t, testenv.Must(Decode("k", testenv.Must(Encode("k", e)))), e)
	})
}

// seal gives a body the checksum that lets Decode look into it.
func seal(key string, body []byte) []byte { return append(body, checksum(key, body)...) }

func table(rows int) *Entry {
	e := &Entry{Tags: []uint64{1 << 60}, Result: Result{Columns: make([]Column, 5)}}
	for i := range int64(rows) {
		e.Result.Cells = append(e.Result.Cells,
			1000+i, fmt.Sprint("user ", i), fmt.Appendf(nil, "user%d@example.com", i), float64(i)/3, time.Unix(1700000000+i, 0).UTC())
	}
	return e
}

func BenchmarkCodec(b *testing.B) {
	for _, rows := range []int{1, 100} {
		e := table(rows)
		data, plain := testenv.Must(Encode("k", e)), testenv.Must(msgpack.Marshal(e.Result.Cells))
		for _, step := range []struct {
			name string
			run  func() error
		}{
			{"Encode", func() error { _, err := Encode("k", e); return err }},
			{"Decode", func() error { _, err := Decode("k", data); return err }},
			{"Unmarshal", func() error { return msgpack.Unmarshal(plain, new([]any)) }},
		} {
			b.Run(fmt.Sprintf("%s/rows=%d", step.name, rows), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := step.run(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
