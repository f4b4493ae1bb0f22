package mysql

import (
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
)

func TestAPartialRevokeLimitsAGlobalGrant(t *testing.T) {
	g := newGrants(strings.ToLower)
	g.add("GRANT SELECT, TRIGGER ON *.* TO `u`@`%`")
	g.add("REVOKE TRIGGER ON `a`.* FROM `u`@`%`")
	g.add("GRANT `x ON *.* `@`%` TO `u`@`%`")
	g.add("GRANT ALL PRIVILEGES ON PROCEDURE `a`.`t` TO `u`@`%`")
	if a, b := g.onTable(catalog.Name{Schema: "a", Name: "t"}), g.onSchema("b"); a != privSelect || b != privSelect|privTrigger {
		t.Errorf("got %b and %b", a, b)
	}
}
