package postgres

// The tests that need a server and a driver are in cachedpgx.

import (
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
)

func TestImmutableFunctionsThatReadATableAreVolatile(t *testing.T) {
	for name, want := range map[string]catalog.Behaviour{
		"st_transform": catalog.Volatile, "postgis_transform_geometry": catalog.Volatile, "st_x": catalog.Pure,
	} {
		if got := compiledBehaviour("$libdir/postgis-3", name, "i"); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}
