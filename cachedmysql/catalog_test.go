package cachedmysql

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	mysqldb "github.com/cachedsql/cachedsql/internal/db/mysql"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestColumnsAreDescribedUnderAnySetting(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		const table = `é'\"_%`
		noPad := "utf8mb4_0900_bin"
		if isMariaDB(db) {
			noPad = "utf8mb4_nopad_bin"
		}
		db.Exec(t, "CREATE TABLE `"+table+"` ("+`ID BIGINT UNSIGNED AUTO_INCREMENT, m MEDIUMINT, u INT UNSIGNED UNIQUE, b BOOL,
			z INT ZEROFILL, y YEAR, s VARCHAR(9) COLLATE utf8mb4_bin, vb VARBINARY(8), x VARCHAR(5) COLLATE `+noPad+` UNIQUE,
			g BIGINT AS (ABS(m) + 1), ts TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP, d DATETIME DEFAULT NOW(), i TINYINT INVISIBLE,
			PRIMARY KEY (m, id), KEY (id), UNIQUE (s(3)))`)
		want := &catalog.Relation{Name: catalog.Name{Schema: db.Name, Name: table}, Key: []int{1, 0}, Columns: []catalog.Column{
			{Name: "id", Type: catalog.Integer, Max: math.MaxInt64, AutoIncrement: true},
			{Name: "m", Type: catalog.Integer, Min: -1 << 23, Max: 1<<23 - 1},
			{Name: "u", Type: catalog.Integer, Max: math.MaxUint32, Unique: true},
			{Name: "b"}, {Name: "z"}, {Name: "y"},
			{Name: "s", Type: catalog.Text},
			{Name: "vb", Type: catalog.ExactText, Max: 8},
			{Name: "x", Type: catalog.ExactText, Max: 5, Unique: true},
			{Name: "g", Type: catalog.Integer, Min: math.MinInt64, Max: math.MaxInt64, Computed: true},
			{Name: "ts", Computed: true}, {Name: "d"},
			{Name: "i", Type: catalog.Integer, Min: -128, Max: 127, Invisible: true},
		}}
		user := account(t, db, "SELECT, TRIGGER ON DB.*")
		for _, setting := range hostileSettings(db) {
			if got := describe(t, connect(t, user.With(setting)), db.Name, table); !reflect.DeepEqual(got, want) {
				t.Errorf("%s:\n got %+v\nwant %+v", setting, got, want)
			}
		}
		db.Exec(t, "SET lock_wait_timeout = 5", "DROP TABLE `"+table+"`") // no connection holds a metadata lock
	})
}

func TestTimeColumnsAreNoted(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE shift (starts TIME(3), id INT)", "CREATE TABLE sale (made DATETIME)")
		l := connect(t, db.DSN)
		for name, want := range map[string]bool{"shift": true, "sale": false} {
			if got := describe(t, l, db.Name, name).TimeOfDay; got != want {
				t.Errorf("%s: got %t", name, got)
			}
		}
	})
}

func TestOnlyExactNamesAreFound(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE tab (id INT)")
		names := []catalog.Name{{Schema: "missing", Name: "tab"}, {Schema: strings.ToUpper(db.Name), Name: "tab"}}
		for _, name := range []string{"TAB", "tab ", "t_b", "t%", "táb", "", "\xff", "😀", "tab\x00", "../x", strings.Repeat("t", 300)} {
			names = append(names, catalog.Name{Schema: db.Name, Name: name})
		}
		for i := range 70 {
			names = append(names, catalog.Name{Schema: db.Name, Name: fmt.Sprint("column", i)})
		}
		names = append(names, catalog.Name{Schema: db.Name, Name: "tab"})
		for _, dsn := range []string{db.DSN, db.With("maxAllowedPacket=1024")} {
			got := testenv.Must(connect(t, dsn).Relations(t.Context(), names))
			if len(got) != 1 || got[0].Name != names[len(names)-1] {
				t.Errorf("found %+v", got)
			}
		}
	})
}

func TestNamesFoldWhereTheServerFoldsThem(t *testing.T) {
	db := testenv.StartMariaDB(t, "--lower-case-table-names=1").NewDatabase(t)
	db.Exec(t, "CREATE TABLE Parent (id INT PRIMARY KEY)", "CREATE TABLE Child (p INT, FOREIGN KEY (p) REFERENCES PARENT (id))")
	l := connect(t, db.NewUser(t).DSN)
	r := describe(t, l, strings.ToUpper(db.Name), "PARENT")
	if !testenv.Must(l.Session(t.Context())).Env.FoldRelations || r.Name.Name != "parent" || len(r.References) != 1 || r.References[0].Child.Name != "child" {
		t.Errorf("got %+v", r)
	}
}

func TestRelationsAreClassifiedByEngine(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE isam (id INT) ENGINE = MyISAM", "CREATE TABLE heap (id INT) ENGINE = MEMORY",
			"CREATE TABLE merged (id INT) ENGINE = MERGE UNION = (isam)", "CREATE TABLE parts (id INT) PARTITION BY HASH (id)")
		kinds := map[string]catalog.Kind{"isam": catalog.Table, "heap": catalog.Table, "merged": catalog.Remote, "parts": catalog.Table}
		l := connect(t, db.NewUser(t).DSN)
		if isMariaDB(db) {
			db.Exec(t, "CREATE SEQUENCE s", "CREATE TABLE clock (id INT, t DATETIME AS (NOW()))", "CREATE TABLE dice (id INT, r DOUBLE AS (RAND()))",
				"CREATE TABLE history (id UUID PRIMARY KEY) WITH SYSTEM VERSIONING", "CREATE TABLE u (id UUID)")
			maps.Copy(kinds, map[string]catalog.Kind{"s": catalog.Live, "seq_1_to_3": catalog.Live, "clock": catalog.Remote, "dice": catalog.Remote})
			if r := describe(t, l, db.Name, "history"); !r.Replaces || r.Key != nil || !r.Columns[0].Computed {
				t.Errorf("system-versioned: %+v", r)
			}
			if r := describe(t, l, db.Name, "u"); r.Columns[0].Type != catalog.UUID {
				t.Errorf("UUID: %+v", r)
			}
		}
		for name, kind := range kinds {
			early := name == "isam" || name == "heap" || name == "merged"
			if r := describe(t, l, db.Name, name); r.Kind != kind || r.NonTransactional != early {
				t.Errorf("%s: %+v", name, r)
			}
		}
		for _, schema := range []string{"INFORMATION_SCHEMA", "mysql", "performance_schema", "sys"} {
			if r := describe(t, l, schema, "tables"); r.Kind != catalog.Live {
				t.Errorf("%s: %+v", schema, r)
			}
		}
	})
}

func TestForeignKeysAreFoundInEverySchema(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		other := db.Server.NewDatabase(t)
		db.Exec(t, "CREATE TABLE `p-é` (a INT, B INT, PRIMARY KEY (b, a))",
			"CREATE TABLE `c-é` (x INT, Y INT, FOREIGN KEY (y, x) REFERENCES `p-é` (b, a) ON DELETE CASCADE)")
		other.Exec(t, "CREATE TABLE c (x INT, y INT, FOREIGN KEY (y, x) REFERENCES "+db.Name+".`p-é` (b, a) ON DELETE SET NULL ON UPDATE CASCADE)")
		want := []catalog.Reference{
			{Child: catalog.Name{Schema: other.Name, Name: "c"}, OnDelete: sql.Update, OnUpdate: sql.Update},
			{Child: catalog.Name{Schema: db.Name, Name: "c-é"}, OnDelete: sql.Delete},
		}
		for i := range want {
			want[i].Columns, want[i].ChildColumns = []string{"b", "a"}, []string{"y", "x"}
		}
		references := func(user *testenv.Database) []catalog.Reference {
			got := describe(t, connect(t, user.DSN), db.Name, "p-é").References
			slices.SortFunc(got, func(a, b catalog.Reference) int { return cmp.Compare(a.Child.Name, b.Child.Name) })
			return got
		}
		for _, user := range []*testenv.Database{db, account(t, db, "INSERT ON DB.*", "INSERT ON "+other.Name+".*")} {
			if got := references(user); !reflect.DeepEqual(got, want) {
				t.Errorf("%s:\n got %+v\nwant %+v", user.User, got, want)
			}
		}
		// MariaDB shows a reader the key but not its rules.
		got := references(account(t, db, "SELECT ON DB.*", "SELECT ON "+other.Name+".*"))
		if len(got) != 2 || got[0].OnDelete&sql.Update == 0 || got[1].OnDelete&sql.Delete == 0 {
			t.Errorf("as a reader: %+v", got)
		}
	})
}

func TestAnAccountSeesAllOrIsToldWhichGrantItLacks(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE c (t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)",
			"CREATE TRIGGER tr AFTER UPDATE ON t FOR EACH ROW DELETE FROM c")
		check := func(label string, l *link, blind bool) {
			t.Helper()
			r := describe(t, l, db.Name, "t")
			if (r.HiddenTriggers != "") != blind || !blind && (len(r.Triggers) != 1 || len(r.References) != 1) {
				t.Errorf("%s: %+v", label, r)
			}
		}
		check("root", connect(t, db.DSN), false)
		wildcard := "`" + db.Name[:len(db.Name)-2] + "_%`.*"
		for grants, blind := range map[string]bool{
			"SELECT, INSERT, UPDATE, DELETE ON DB.*":          !isMariaDB(db),
			"SELECT ON DB.*":                                  true,
			"ALL ON DB.*":                                     false,
			"ALL ON DB.t":                                     true,
			"SELECT ON DB.*; TRIGGER ON DB.t":                 false,
			"SELECT ON DB.*; TRIGGER ON DB.c":                 true,
			"SELECT ON DB.*; TRIGGER ON *.*":                  false,
			"SELECT, TRIGGER ON " + wildcard:                  false,
			"SELECT ON DB.*; TRIGGER ON " + wildcard:          true,
			"SELECT ON DB.*; UPDATE (n), INSERT (id) ON DB.t": true,
		} {
			check(grants, connect(t, account(t, db, strings.Split(grants, ";")...).DSN), blind)
		}

		user := account(t, db, "SELECT ON DB.*")
		role := user.User + "_role"
		db.Exec(t, "CREATE ROLE "+role, "GRANT TRIGGER ON "+db.Name+".* TO "+role, "GRANT "+role+" TO "+user.User)
		check("inactive role", connect(t, user.DSN), true)
		l := connect(t, user.DSN)
		run(t, l, "SET ROLE "+role)
		check("active role", l, false)

		l = mysqlDialect{}.Link(dial(t, user.DSN), dialect.Settings{NoHiddenTriggers: true}).(*link)
		if r := describe(t, l, db.Name, "t"); r.HiddenTriggers != "" {
			t.Errorf("despite the option: %s", r.HiddenTriggers)
		}

		// A grant must also reach a connection that was dialled before it.
		for _, level := range []string{"`" + db.Name + "`.*", "*.*"} {
			user = account(t, db, "SELECT ON DB.*")
			l = connect(t, user.DSN)
			_, advice, _ := strings.Cut(describe(t, l, db.Name, "t").HiddenTriggers, "run ")
			advice, _, _ = strings.Cut(advice, ", or set cache_no_hidden_triggers=true")
			db.Exec(t, strings.Replace(advice, "`"+db.Name+"`.*", level, 1))
			check(advice+" at "+level, attach(l.Dialled), false)
		}

		r := describe(t, connect(t, account(t, db, "SELECT (id) ON DB.t").DSN), db.Name, "t")
		if r.Key != nil || len(r.Columns) != 1 || r.Columns[0].Type != catalog.Other {
			t.Errorf("with one column visible: %+v", r)
		}
	})
}

func TestCodeIsExactOrHidden(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		const (
			trigger   = `BEGIN SET @a = 'it\'s \\'; DELETE FROM log; SET @b = "é"""; END`
			function  = `RETURN CONCAT('\'', (SELECT 1 FROM log), '\\')`
			procedure = "BEGIN\n    DELETE FROM \"log\" WHERE '\\' = '''';\nEND"
		)
		db.Exec(t, "CREATE TABLE t (id INT)", "CREATE TABLE log (id INT)", "CREATE VIEW v AS SELECT id FROM t",
			"CREATE TRIGGER first BEFORE DELETE ON t FOR EACH ROW DO 1",
			"CREATE TRIGGER `each row` BEFORE DELETE ON t /* FOR EACH ROW */ FOR EACH ROW FOLLOWS first "+trigger,
			"CREATE FUNCTION Fn(a INT /* ) */,\n`b)` ENUM(')')) RETURNS ENUM('x\ny') DETERMINISTIC COMMENT 'a\nb' "+function,
			"SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'", "CREATE PROCEDURE p() READS SQL DATA "+procedure)
		path := []string{db.Name}
		names := []catalog.Name{{Schema: db.Name, Name: "FN"}, {Schema: db.Name, Name: "p"}, {Schema: db.Name, Name: "none"}, {Name: "fn"}}

		l := connect(t, db.With("charset=latin1"))
		if view := describe(t, l, db.Name, "v"); view.Kind != catalog.View || !strings.HasSuffix(view.Definition.Text, "`t`") {
			t.Errorf("view: %+v", view)
		}
		triggers := describe(t, l, db.Name, "t").Triggers
		if len(triggers) != 2 || !slices.ContainsFunc(triggers, func(got catalog.Trigger) bool {
			got.Code.Text = strings.TrimSpace(got.Code.Text)
			return reflect.DeepEqual(got, catalog.Trigger{On: sql.Delete, Code: catalog.Code{Text: trigger, Syntax: mysqldb.DefaultSyntax, Path: path}})
		}) {
			t.Errorf("triggers: %+v", triggers)
		}
		want := []*catalog.Routine{
			{Name: catalog.Name{Schema: db.Name, Name: "fn"}, Behaviour: catalog.AsWritten, Declared: true,
				Body: catalog.Code{Text: function, Syntax: mysqldb.DefaultSyntax, Path: path}},
			{Name: names[1], Behaviour: catalog.AsWritten,
				Body: catalog.Code{Text: procedure, Syntax: sql.Syntax{Family: sql.MySQL, ANSIQuotes: true}, Path: path}},
		}
		if got := testenv.Must(l.Routines(t.Context(), names)); !reflect.DeepEqual(got, want) {
			for _, r := range got {
				t.Logf("%+v", r)
			}
			t.Error("the routines differ from their source")
		}

		l = connect(t, account(t, db, "SELECT, DELETE, EXECUTE ON DB.*").DSN)
		routines := testenv.Must(l.Routines(t.Context(), names))
		if !describe(t, l, db.Name, "v").Definition.Hidden || len(routines) != 2 || !routines[0].Body.Hidden {
			t.Error("unreadable code is not Hidden")
		}
		if table := describe(t, l, db.Name, "t"); table.HiddenTriggers == "" && !table.Triggers[0].Code.Hidden {
			t.Errorf("unreadable triggers: %+v", table)
		}
	})
}

func BenchmarkRelationsAmong5000Tables(b *testing.B) {
	for name, server := range servers {
		b.Run(name, func(b *testing.B) {
			db := server(b).NewDatabase(b)
			var statements []string
			for i := range 5000 {
				statements = append(statements, fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES t%d (id))", i, i/2))
			}
			db.Exec(b, statements...)
			for label, dsn := range map[string]string{"root": db.DSN, "user": db.NewUser(b).DSN} {
				l := connect(b, dsn)
				b.Run(label+"/first", func(b *testing.B) {
					for b.Loop() {
						describe(b, attach(l.Dialled), db.Name, "t7")
					}
				})
				describe(b, l, db.Name, "t7")
				b.Run(label+"/later", func(b *testing.B) {
					for b.Loop() {
						describe(b, l, db.Name, "t7")
					}
				})
			}
		})
	}
}
