package compare

import (
	"database/sql/driver"
	"testing"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
)

func TestALimitLeavesTheChoiceAmongEqualRowsOpen(t *testing.T) {
	row := func(cells ...driver.Value) *codec.Result {
		return &codec.Result{Columns: []codec.Column{{Name: "id"}, {Name: "price"}}, Cells: cells}
	}
	// The two results have other rows of the same price.
	for tail, want := range map[string]bool{
		"ORDER BY price":                             false,
		"LIMIT 1":                                    true,
		"ORDER BY item.price DESC LIMIT 1":           true,
		"ORDER BY price, id LIMIT 1":                 false,
		"ORDER BY 1 LIMIT 1":                         false,
		"ORDER BY price, weight, id LIMIT 1":         true,
		"WHERE id IN (SELECT 1 LIMIT 1) ORDER BY id": true,
	} {
		st := sql.Analyze("SELECT id, price FROM item "+tail, sql.Syntax{Family: sql.PostgreSQL})
		if got := LeavesOpen(st, &deps.Plan{}, nil, row(1, 5), row(2, 5)); got != want {
			t.Errorf("%s: got %t", tail, got)
		}
	}
}
