package mysql

import (
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestProgressTellsLagFromDivergence(t *testing.T) {
	const a, b = "3e11fa47-71ca-11e1-9e33-c80aa9429562", "9f000000-71ca-11e1-9e33-c80aa9429562"
	for _, c := range []struct {
		name                     string
		mariaDB                  bool
		applied, logged, primary string
		follows, covers          bool
	}{
		{"level", true, "0-1-9", "", "0-1-9", true, true},
		{"behind", true, "0-1-8", "", "0-1-9", true, false},
		{"behind in one domain", true, "0-1-9", "", "0-1-9,5-1-1", true, false},
		{"level after a failover", true, "0-2-12", "0-1-9,0-2-12", "0-1-9,0-2-12", true, true},
		{"ahead", true, "0-1-10", "", "0-1-9", false, true},
		{"another source", true, "0-7-9", "", "0-1-9", false, true},
		{"errant", true, "0-1-9", "0-2-10", "0-1-9", false, true},
		{"no GTIDs", true, "", "", "", false, true},
		{"level", false, a + ":1-9,\n" + b + ":1", "", b + ":1,\n" + a + ":1-9", true, true},
		{"a gap", false, a + ":1-5:7-9", "", a + ":1-9", true, false},
		{"behind under a tag", false, a + ":1-9", "", a + ":1-9:batch:1-2", true, false},
		{"errant", false, a + ":1-9," + b + ":1", "", a + ":1-9", false, true},
	} {
		replica := progress{
			mariaDB: c.mariaDB, readOnly: true,
			applied: testenv.Must(parseGTIDs(c.applied, c.mariaDB)), logged: testenv.Must(parseGTIDs(c.logged, c.mariaDB)),
		}
		primary := progress{mariaDB: c.mariaDB, logged: testenv.Must(parseGTIDs(c.primary, c.mariaDB))}
		if follows, covers := replica.Follows(primary), replica.Covers(primary); follows != c.follows || covers != c.covers {
			t.Errorf("%s (MariaDB: %t): follows is %t and covers %t", c.name, c.mariaDB, follows, covers)
		}
	}
	for _, text := range []string{"nonsense", a + ":1-x"} {
		if _, err := parseGTIDs(text, false); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
