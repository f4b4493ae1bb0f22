package postgres

import (
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"
)

func TestObservedNamesAreBounded(t *testing.T) {
	l := NewLink(nil)
	observe := func(value string) {
		l.ObserveSettings("SELECT set_config('app.user', $1, true)", []driver.NamedValue{{Ordinal: 1, Value: value}})
	}
	observe("header." + strings.Repeat("x", maxNameLength) + ".signature")
	if len(l.settings.names) != 1 || !l.settings.names["app.user"] {
		t.Errorf("after a signed token the names are %v", l.settings.names)
	}
	for i := range 2 * maxNames {
		observe(fmt.Sprintf("ann.n%d@shop", i))
	}
	if n := len(l.settings.names); n > maxNames {
		t.Errorf("%d names are remembered", n)
	}
}
