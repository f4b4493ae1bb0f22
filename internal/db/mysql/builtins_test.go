package mysql

// The tests that need a whole driver are in cachedmysql.

import (
	"context"
	"errors"
	"testing"

	inner "github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// querier is the least that a driver must provide.
type querier struct{ dialect.LinkDefaults }

func (q querier) Query(ctx context.Context, text string, _ ...string) ([][]string, error) {
	rows, err := q.LinkDefaults.Query(ctx, text)
	if answer, ok := errors.AsType[*inner.MySQLError](err); ok {
		return nil, &Error{Number: answer.Number, Err: err}
	}
	return rows, err
}

func eachServer(t *testing.T, test func(t *testing.T, l *Link)) {
	for name, server := range map[string]func(testing.TB) *testenv.Server{"mariadb": testenv.MariaDB, "mysql": testenv.MySQL} {
		t.Run(name, func(t *testing.T) {
			conn := testenv.Must(inner.MySQLDriver{}.Open(server(t).NewDatabase(t).DSN))
			defer conn.Close()
			test(t, NewLink(querier{dialect.LinkDefaults{Dialled: conn}}, dialect.Settings{}))
		})
	}
}

func TestBuiltInsThatReadTheServersTablesAreVolatile(t *testing.T) {
	for _, name := range []string{"convert_tz", "st_transform"} {
		if behaviour, known := new(server).builtIn(name); !known || behaviour != catalog.Volatile {
			t.Errorf("%s: behaviour %d, known %t", name, behaviour, known)
		}
	}
}

func TestTheServerHasEveryBuiltIn(t *testing.T) {
	eachServer(t, func(t *testing.T, l *Link) {
		var names []catalog.Name
		for _, set := range []map[string]bool{pureOnBoth, pureOnMariaDB, pureOnMySQL, volatileOnBoth, volatileOnMariaDB, volatileOnMySQL} {
			for name := range set {
				names = append(names, catalog.Name{Name: name})
			}
		}
		routines := testenv.Must(l.Routines(t.Context(), names))
		if len(routines) < len(pureOnBoth)+len(volatileOnBoth) {
			t.Errorf("only %d built-ins", len(routines))
		}
		for _, r := range routines {
			// A name that is not built in is looked for among the stored functions. So are two that are only syntax.
			missing := func(args string) bool {
				return isError(l.exec(t.Context(), "SELECT "+r.Name.Name+args+" LIMIT 0"), erDoesNotExist, 1630)
			}
			if r.Name.Name != "against" && r.Name.Name != "json_table" && missing("(NULL)") && missing("(NULL, NULL)") {
				t.Errorf("the server has no %s", r.Name.Name)
			}
		}
	})
}
