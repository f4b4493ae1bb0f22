package codec_test

import (
	"bytes"
	"database/sql/driver"
	"testing"

	"github.com/cachedsql/cachedsql/codec"
)

func TestOnlyEqualColumnsAreShared(t *testing.T) {
	var pool codec.ColumnPool
	result := func(databaseType string) *codec.Result {
		return &codec.Result{Columns: []codec.Column{{Name: "id", DatabaseType: databaseType}}}
	}
	first, same, other := result("INT"), result("INT"), result("TEXT")
	if pool.Share(first) != 0 || pool.Share(same) != same.Size() || &first.Columns[0] != &same.Columns[0] {
		t.Error("equal columns are not shared, or not paid for exactly once")
	}
	if pool.Share(other) != 0 || other.Columns[0].DatabaseType != "TEXT" || same.Columns[0].DatabaseType != "INT" {
		t.Errorf("columns of another type became %v beside %v", other.Columns, same.Columns)
	}
}

func TestCopiesStayApartFromTheResultAndEachOther(t *testing.T) {
	var copier codec.Copier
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
