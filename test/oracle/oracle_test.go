package oracle

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// A grammar is a parser, and the test SQL that its module ships.
type grammar struct {
	name   string
	syntax sql.Syntax
	parse  func(string) (*facts, error)

	module, dir, suffix string
	// opens and closes match the lines around each case in a file.
	opens, closes string
}

var grammars = []grammar{
	{
		"MySQL", sql.Syntax{Family: sql.MySQL, BackslashEscapes: true}, parseMySQL,
		"github.com/sqlc-dev/marino", "parser/testdata/parser", "input.sql", `^-- case$`, `^-- case$`,
	},
	{
		"PostgreSQL", sql.Syntax{Family: sql.PostgreSQL}, parsePostgreSQL,
		"github.com/sqlc-dev/oliphant", "parser/testdata/parse", ".test", `^== \d+$`, `^--$`,
	},
	{
		"SQLite", sql.Syntax{Family: sql.SQLite}, parseSQLite,
		"github.com/sqlc-dev/meyer", "parser/testdata", ".test", `^==== `, `^----$`,
	},
}

// shipped reads the parser's own test SQL from the module cache.
func (g grammar) shipped(t *testing.T) (corpus []string) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short skips the parsers' own tests, which are tens of thousands of statements")
	}
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", g.module).Output()
	if err != nil {
		t.Fatalf("find %s: %v", g.module, err)
	}
	opens, closes := regexp.MustCompile(g.opens), regexp.MustCompile(g.closes)
	err = filepath.WalkDir(filepath.Join(strings.TrimSpace(string(root)), g.dir), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, g.suffix) {
			return err
		}
		data, err := os.ReadFile(path)
		var lines []string
		inside := false
		for line := range strings.SplitSeq(string(data), "\n") {
			switch {
			case inside && closes.MatchString(line):
				corpus, lines = append(corpus, strings.Join(lines, "\n")), nil
				inside = opens.MatchString(line)
			case inside:
				lines = append(lines, line)
			default:
				inside = opens.MatchString(line)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return corpus
}

func TestAnalyserAgreesOnTheParsersOwnTests(t *testing.T) {
	for _, g := range grammars {
		t.Run(g.name, func(t *testing.T) { g.compareAll(t, g.shipped(t), 500) })
	}
}

func TestAnalyserAgreesOnGeneratedStatements(t *testing.T) {
	n := 10000
	if testing.Short() {
		n = 1000
	}
	for _, g := range grammars {
		t.Run(g.name, func(t *testing.T) { g.compareAll(t, generate(g.syntax.Family, n), n/2) })
	}
}

// compareAll also bounds the share of answers that are safe but useless.
func (g grammar) compareAll(t *testing.T, corpus []string, atLeast int) {
	t.Helper()
	// Shortest first, so that the faults shown are easy to read.
	slices.SortStableFunc(corpus, func(a, b string) int { return len(a) - len(b) })
	var parsed, data, unknown, surplus, faults int
	for _, text := range corpus {
		st := sql.Analyze(text, g.syntax)
		f, err := g.parse(text)
		if err != nil {
			continue
		}
		parsed++
		if fault := missed(st, f); fault != "" {
			if faults++; faults <= 30 {
				t.Errorf("%s in: %.600q", fault, text)
			}
		}
		if !f.data {
			continue
		}
		data++
		if st.Kind == sql.Unknown {
			unknown++
			logDetail(t, "unknown", text)
		} else if extra := invented(st, f); extra != "" {
			surplus++
			logDetail(t, extra, text)
		}
	}
	t.Logf("%d texts, %d parsed, %d of queries and writes: %d Unknown, %d with a table or call too many, %d faults",
		len(corpus), parsed, data, unknown, surplus, faults)
	if data < atLeast || unknown*50 > data || surplus*50 > data {
		t.Errorf("want at least %d queries and writes, at most 2%% Unknown and at most 2%% with too many", atLeast)
	}
}

func logDetail(t *testing.T, what, text string) {
	t.Helper()
	if os.Getenv("ORACLE_DETAIL") != "" {
		t.Logf("%s: %.300s", what, strings.Join(strings.Fields(text), " "))
	}
}

func has(list []name, n name) bool {
	return slices.ContainsFunc(list, func(m name) bool {
		return strings.EqualFold(m.Schema, n.Schema) && strings.EqualFold(m.Name, n.Name)
	})
}

// missed describes the first thing that the parser sees and the analyser does not.
func missed(st *sql.Statement, f *facts) string {
	switch {
	case st.Kind == sql.Read && (!f.query || f.writes):
		return "Read"
	case st.Kind == sql.Unknown || !f.data:
		return ""
	case f.locks && st.Volatile == "":
		return "no lock"
	}
	for _, n := range f.tables {
		derived := n.Schema == "" && slices.ContainsFunc(f.ctes, func(cte string) bool { return strings.EqualFold(cte, n.Name) })
		if !has(st.Names, n) || !derived && !has(st.Tables, n) {
			return fmt.Sprint("no table ", n)
		}
	}
	for _, n := range f.calls {
		if !has(st.Calls, n) && !builtIn(n, st.Syntax.Family) {
			return fmt.Sprint("no call ", n)
		}
	}
	for _, n := range f.targets {
		if !slices.ContainsFunc(st.Targets, func(t sql.Target) bool { return t.Name == n }) {
			return fmt.Sprint("no target ", n)
		}
	}
	return ""
}

// invented describes the first table or call that only the analyser sees. The MySQL parser has nodes of their
// own for dozens of built-in functions, so its calls cannot be compared this way.
func invented(st *sql.Statement, f *facts) string {
	for _, n := range st.Tables {
		if !has(f.tables, n) {
			return fmt.Sprint("table ", n)
		}
	}
	for _, n := range st.Calls {
		known := has(f.calls, n) || has(f.calls, name{Schema: "pg_catalog", Name: n.Name})
		if !known && st.Syntax.Family != sql.MySQL && !listedOnPurpose.MatchString(n.Name) {
			return fmt.Sprint("call ", n)
		}
	}
	return ""
}

// listedOnPurpose matches syntax that is an ordinary function on older servers, and SQLite's operators that
// call one.
var listedOnPurpose = regexp.MustCompile(`^(json.*|merge_action|regexp|match)$`)
