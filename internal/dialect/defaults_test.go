package dialect

import (
	"database/sql/driver"
	"os/exec"
	"regexp"
	"testing"
)

type innerConn struct {
	driver.Conn
	broken bool
}

func (c *innerConn) IsValid() bool { return !c.broken }

type (
	unwrapping struct{ driver.Conn }
	raw        struct{ driver.Conn }
	hiding     struct{ driver.Conn }
	cyclic     struct{ driver.Conn }
)

func (w unwrapping) Unwrap() driver.Conn { return w.Conn }
func (w raw) Raw() driver.Conn           { return w.Conn }
func (w cyclic) Unwrap() driver.Conn     { return w }

func TestWrappersAreLookedBeneathOnlyIfTheyAllowIt(t *testing.T) {
	inner := &innerConn{broken: true}
	for name, c := range map[string]struct {
		dialled driver.Conn
		found   bool
	}{
		"bare":         {inner, true},
		"two wrappers": {unwrapping{raw{inner}}, true},
		"hidden":       {raw{hiding{inner}}, false},
		"empty":        {raw{}, false},
		"cyclic":       {cyclic{inner}, false},
	} {
		conn := LinkDefaults{Dialled: c.dialled}
		if found := Unwrap[innerConn](conn) == driver.Conn(inner); found != c.found || conn.Alive() == c.found {
			t.Errorf("%s: found is %t, and alive %t", name, found, conn.Alive())
		}
	}
}

func TestTheDatabaseHalvesImportNoDriver(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the go command")
	}
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../db/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	if drivers := regexp.MustCompile(`.*(jackc|go-sql-driver|modernc).*`).FindAll(deps, -1); drivers != nil {
		t.Errorf("they import %s", drivers)
	}
}
