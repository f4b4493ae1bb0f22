package resultset

import (
	"bytes"
	"database/sql/driver"
	"fmt"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestCopiesStayApartFromTheResultAndEachOther(t *testing.T) {
	var copier Copier
	var cells, kept []driver.Value
	for size := range 700 {
		cells = append(cells, bytes.Repeat([]byte{byte(size)}, size))
	}
	for range 2 {
		dest := make([]driver.Value, len(cells))
		copier.Row(dest, cells)
		if kept == nil {
			kept = dest
			continue
		}
		for _, cell := range dest[1:] {
			clear(append(cell.([]byte), 0))
			clear(cell.([]byte))
		}
	}
	for size, cell := range cells {
		if want := bytes.Repeat([]byte{byte(size)}, size); !bytes.Equal(cell.([]byte), want) || !bytes.Equal(kept[size].([]byte), want) {
			t.Fatalf("the cell of %d bytes, or an earlier copy, has changed", size)
		}
	}
}

func TestCloneCellCopiesBytesAndRefusesOtherTypes(t *testing.T) {
	borrowed := []byte("abc")
	kept, _, _ := CloneCell(borrowed)
	clear(borrowed)
	if string(kept.([]byte)) != "abc" {
		t.Errorf("kept %q", kept)
	}
	for _, v := range []driver.Value{nil, true, int64(-129), uint64(7), float32(1.5), 3.0, "é", "", []byte{0}, []byte{}, []byte(nil), time.Unix(5, 0)} {
		if kept, size, ok := CloneCell(v); !ok || size < interfaceSize || !reflect.DeepEqual(kept, v) {
			t.Errorf("CloneCell(%#v) = %#v, %d, %t", v, kept, size, ok)
		}
	}
	if _, _, ok := CloneCell([]string{"a"}); ok {
		t.Error("kept a slice of strings")
	}
}

func TestSizeIsCloseToTheHeapHeld(t *testing.T) {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	data := testenv.Must(codec.Encode("k", table(20000)))
	for name, build := range map[string]func() *codec.Entry{
		"built":   func() *codec.Entry { return table(20000) },
		"decoded": func() *codec.Entry { return testenv.Must(codec.Decode("k", data)) },
	} {
		before := heap()
		e := build()
		if ratio := (heap() - before) / float64(Size(&e.Result)); ratio < 0.75 || ratio > 1.25 {
			t.Errorf("%s: holds %.2f times its Size", name, ratio)
		}
	}
	runtime.KeepAlive(data)
}

type bareRows struct{ driver.Rows }

func (bareRows) Columns() []string { return []string{"a"} }

type describedRows struct{ bareRows }

func (describedRows) ColumnTypeScanType(int) reflect.Type               { return nil }
func (describedRows) ColumnTypeDatabaseTypeName(int) string             { return "T" }
func (describedRows) ColumnTypeLength(int) (int64, bool)                { return 1, true }
func (describedRows) ColumnTypeNullable(int) (bool, bool)               { return true, true }
func (describedRows) ColumnTypePrecisionScale(int) (int64, int64, bool) { return 2, 3, true }

func TestColumnsAnswerAsDatabaseSQLWould(t *testing.T) {
	for rows, want := range map[driver.Rows]codec.Column{
		bareRows{}: {Name: "a", ScanType: reflect.TypeFor[any]()},
		describedRows{}: {
			Name: "a", DatabaseType: "T", Length: 1, Precision: 2, Scale: 3,
			Nullable: true, HasLength: true, HasPrecision: true, HasNullable: true,
		},
	} {
		if got := Columns(rows); len(got) != 1 || got[0] != want {
			t.Errorf("%T: got %+v", rows, got)
		}
	}
}

func table(rows int) *codec.Entry {
	e := &codec.Entry{Tags: []uint64{1 << 60}, Result: codec.Result{Columns: make([]codec.Column, 5)}}
	for i := range int64(rows) {
		e.Result.Cells = append(e.Result.Cells,
			1000+i, fmt.Sprint("user ", i), fmt.Appendf(nil, "user%d@example.com", i), float64(i)/3, time.Unix(1700000000+i, 0).UTC())
	}
	return e
}
