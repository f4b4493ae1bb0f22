package resultset

import (
	"testing"

	"github.com/cachedsql/cachedsql/codec"
)

func TestOnlyEqualColumnsAreShared(t *testing.T) {
	var pool ColumnPool
	result := func(databaseType string) *codec.Result {
		return &codec.Result{Columns: []codec.Column{{Name: "id", DatabaseType: databaseType}}}
	}
	first, same, other := result("INT"), result("INT"), result("TEXT")
	if pool.Share(first) != 0 || pool.Share(same) != Size(same) || &first.Columns[0] != &same.Columns[0] {
		t.Error("equal columns are not shared, or not paid for exactly once")
	}
	if pool.Share(other) != 0 || other.Columns[0].DatabaseType != "TEXT" || same.Columns[0].DatabaseType != "INT" {
		t.Errorf("columns of another type became %v beside %v", other.Columns, same.Columns)
	}
}
