package sqltext

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var (
	my       = Syntax{Family: MySQL, BackslashEscapes: true}
	pg       = Syntax{Family: PostgreSQL}
	lite     = Syntax{Family: SQLite}
	syntaxes = []Syntax{my, pg, lite, {Family: MySQL, ANSIQuotes: true}, {Family: PostgreSQL, BackslashEscapes: true}}
)

func dottedName(n Name) string { return strings.TrimPrefix(n.Schema+"."+n.Name, ".") }

func dotted(names []Name) string {
	var all []string
	for _, n := range names {
		all = append(all, dottedName(n))
	}
	return strings.Join(all, ",")
}

func flags(set uint8, names ...string) (chosen []string) {
	for i, name := range names {
		if set>>i&1 != 0 {
			chosen = append(chosen, name)
		}
	}
	return chosen
}

// summary spells out all that a test compares. Of an Unknown statement, only Tx still means anything.
func summary(st *Statement) string {
	parts := []string{[]string{"read", "harmless", "write", "unknown"}[st.Kind]}
	field := func(name, value string) {
		if value != "" && (st.Kind != Unknown || name == "tx") {
			parts = append(parts, name+"="+value)
		}
	}
	var targets []string
	for _, t := range st.Targets {
		targets = append(targets, dottedName(t.Name)+":"+strings.Join(flags(uint8(t.Ops), "I", "U", "D", "T"), ""))
	}
	field("tables", dotted(st.Tables))
	field("calls", dotted(st.Calls))
	field("targets", strings.Join(targets, ","))
	field("tx", []string{"", "begin", "commit", "rollback", "unclear"}[st.Tx])
	field("effects", strings.Join(flags(uint8(st.Effects),
		"settings", "naming", "local", "temporary", "locks", "unlocks", "recalls", "nexttx"), ","))
	field("assigns", strings.Join(st.Assigns, ","))
	field("passes", strings.Join(st.Passes, ","))
	field("volatile", string(st.Volatile))
	if st.Procedure {
		field("procedure", "yes")
	}
	if st.Cascade {
		field("cascade", "yes")
	}
	return strings.Join(parts, " ")
}

// check runs cases written one to a paragraph: the families, the text, and the summary after "=>".
func check(t *testing.T, analyze func(string, Syntax) *Statement, cases string) {
	t.Helper()
	for c := range strings.SplitSeq(strings.TrimSpace(cases), "\n\n") {
		families, rest, _ := strings.Cut(c, ": ")
		arrow := strings.LastIndex(rest, "=>")
		text, want := strings.ReplaceAll(strings.TrimSpace(rest[:arrow]), "´", "`"), strings.TrimSpace(rest[arrow+2:])
		for family := range strings.FieldsSeq(strings.Replace(families, "all", "my pg lite", 1)) {
			st := analyze(text, map[string]Syntax{"my": my, "pg": pg, "lite": lite}[family])
			if got := summary(st); got != want {
				t.Errorf("%s: %s\n got %s\nwant %s", family, text, got, want)
			}
			checkInvariants(t, st)
		}
	}
}

func checkInvariants(t *testing.T, st *Statement) {
	t.Helper()
	fail := func(what string) { t.Helper(); t.Errorf("%q (%+v): %s", cut(st.Text, 300), st.Syntax, what) }
	if len(st.Shape) > maxShape {
		fail("long shape")
	}
	if st.Kind == Unknown {
		if st.Effects&(anyState|Local) != anyState {
			fail("Unknown with the wrong effects")
		}
		return
	}
	for _, list := range [][]Name{st.Names, st.Tables, st.Calls} {
		seen := map[Name]bool{}
		for _, n := range list {
			if seen[n] {
				fail("repeats " + dottedName(n))
			}
			seen[n] = true
		}
	}
	for _, n := range st.Tables {
		if !slices.Contains(st.Names, n) {
			fail("Names lacks " + dottedName(n))
		}
	}
	for _, target := range st.Targets {
		if target.Certain && !slices.Contains(st.Tables, target.Name) {
			fail("Tables lacks " + dottedName(target.Name))
		}
	}
	if (st.Kind == Write) != (len(st.Targets) > 0 || st.Procedure) {
		fail("kind and targets disagree")
	}
	if st.Effects&(Naming|Local) != 0 && st.Effects&Settings == 0 {
		fail("Naming or Local without Settings")
	}
}

func TestNamesHasEveryChainAndNoReservedWord(t *testing.T) {
	for _, c := range []struct {
		syntax     Syntax
		text, want string
	}{
		{pg, `SELECT a.B.c, "X""y" FROM s.t WHERE u IS NULL`, `a,a.b,b.c,X"y,s,s.t,u`},
		{pg, `SELECT (r).f, x AS label FROM values`, "r,f,().f,x,values"},
		{pg, "SELECT " + strings.Repeat("é", 40), strings.Repeat("é", 31)},
		{my, "SELECT `a``b`, 1st, t.1e5, order.select FROM T", "a`b,1st,t,t.1e5,order,order.select,T"},
		{lite, `SELECT 1 WHERE 1 IN t AND 2 IN 'u' AND 3 IN 'main'.[v w]`, "t,u,main,main.v w"},
	} {
		if got := dotted(Analyze(c.text, c.syntax).Names); got != c.want {
			t.Errorf("%s: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestOperatorsAreListedOnPostgreSQL(t *testing.T) {
	for text, want := range map[string]string{
		`SELECT *, count(*), t.*, a::int, f(x => 1) FROM t`: "",
		`SELECT a * -b, c != d, e <-> f, g+-1`:              "* - <> <-> +",
		`SELECT a LIKE b, c OPERATOR(pg_catalog.@>) d`:      "~~ !~~ @>",
		`SELECT 1 WHERE id=@id`:                             "= =@",
	} {
		if got := strings.Join(Analyze(text, pg).Operators, " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	if got := Analyze("SELECT 1 + 1", my).Operators; got != nil {
		t.Errorf("MySQL has operators %q", got)
	}
}

func TestShapeHidesValues(t *testing.T) {
	for _, c := range []struct {
		syntax     Syntax
		text, want string
	}{
		{pg, "SELECT a /* secret */ FROM t\n WHERE b = 'x' AND c IN (1, -2,$1) -- more", "SELECT a FROM t WHERE b = ? AND c IN (?)"},
		{my, `INSERT INTO t VALUES (1,"a"), (2,x'00'),(?, ?)`, "INSERT INTO t VALUES (?)"},
		{my, `CREATE USER u IDENTIFIED BY 'secret'`, "CREATE USER u IDENTIFIED BY ?"},
		{pg, `DO $x$ secret $x$`, "DO ?"},
		{lite, `SELECT 'secret`, "SELECT ?"},
		{Syntax{Family: MySQL, Foreign: true}, `SELECT 'secret'`, ""},
	} {
		if got := Analyze(c.text, c.syntax).Shape; got != c.want {
			t.Errorf("%s: got %q, want %q", c.text, got, c.want)
		}
	}
}

func TestLargeInputIsBounded(t *testing.T) {
	numbered := func(format string, n int) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, format, i)
		}
		return b.String()
	}
	for name, c := range map[string]struct {
		text string
		want Kind
	}{
		"long insert":   {"INSERT INTO t VALUES " + strings.Repeat("(1, '"+strings.Repeat("x", 1000)+"'),", 16<<10) + "(1, '')", Write},
		"deep":          {"SELECT " + strings.Repeat("(", 200000) + "1" + strings.Repeat(")", 200000), Unknown},
		"nested":        {"SELECT " + strings.Repeat("(", maxDepth) + "1" + strings.Repeat(")", maxDepth), Read},
		"many names":    {"SELECT " + numbered("c%d,", maxNames+1) + "1", Unknown},
		"enough names":  {"SELECT " + numbered("c%d,", maxNames) + "c1", Read},
		"many targets":  {numbered("DELETE FROM t%d;", maxList+1), Unknown},
		"many ctes":     {"WITH " + numbered("c%d AS (SELECT 1),", maxList) + "d AS (SELECT 1) SELECT 1", Unknown},
		"past the size": {strings.Repeat(" ", MaxLength+1), Unknown},
	} {
		st := Analyze(c.text, pg)
		if st.Kind != c.want {
			t.Errorf("%s: got kind %d, want %d", name, st.Kind, c.want)
		}
		checkInvariants(t, st)
	}
}

func BenchmarkAnalyze(b *testing.B) {
	for _, c := range []struct {
		name   string
		syntax Syntax
		text   string
	}{
		{"gorm", my, "SELECT * FROM `users` WHERE `users`.`id` = ? AND `users`.`deleted_at` IS NULL ORDER BY `users`.`id` LIMIT ?"},
		{"bun", pg, `SELECT "u"."id", "u"."name", "u"."email", "u"."created_at" FROM "users" AS "u" WHERE (email = 'ann@example.com') LIMIT 1`},
		{"update", pg, `UPDATE "users" SET "name"=$1,"updated_at"=$2 WHERE "id" = $3`},
		{"bulk", my, "INSERT INTO t VALUES " + strings.Repeat("(12345, 'some text', NULL),", 600000) + "(1, '', 2)"},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(c.text)))
			for b.Loop() {
				Analyze(c.text, c.syntax)
			}
		})
	}
}
