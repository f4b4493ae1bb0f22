package cases

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// script is one case. testdata/README.md gives the format.
type script struct {
	name      string
	databases []string
	params    []string
	setup     []string
	steps     []step
}

type step struct {
	source string // file, line and text
	who    string
	fails  bool
	verb   string
	peer.Command
}

// verbs gives each verb's operation, how often it is called, and how many of the last calls must be hits.
var verbs = map[string]struct {
	op          peer.Op
	calls, hits int
}{
	"exec":     {peer.Exec, 1, 0},
	"start":    {peer.Exec, 0, 0},
	"finish":   {peer.Exec, 1, 0},
	"once":     {peer.Query, 1, 0},
	"first":    {peer.First, 3, 0},
	"read":     {peer.Query, 3, 0},
	"hit":      {peer.Query, 5, 2},
	"kept":     {peer.Query, 3, 3},
	"live":     {peer.Query, 3, 0},
	"begin":    {peer.Begin, 1, 0},
	"commit":   {peer.Commit, 1, 0},
	"rollback": {peer.Rollback, 1, 0},
}

var (
	levels = map[string]sql.IsolationLevel{"": sql.LevelDefault, "rc": sql.LevelReadCommitted, "rr": sql.LevelRepeatableRead}
	// plainDrivers has the names that a case can list, each with the driver of the servers that it stands for.
	// MariaDB goes by the server's own name.
	plainDrivers = map[string]string{"pg": "pgx", "mysql": "mysql", "mariadb": "", "sqlite": "sqlite"}
)

func (c *script) runsOn(s *testenv.Server) bool {
	return len(c.databases) == 0 ||
		slices.ContainsFunc(c.databases, func(name string) bool { return name == s.Name || plainDrivers[name] == s.Plain })
}

func (c *script) uses(who string) bool {
	return slices.ContainsFunc(c.steps, func(s step) bool { return s.who == who })
}

func loadScripts(t *testing.T) []*script {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	var scripts []*script
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(text), "\n") {
			source := fmt.Sprintf("%s:%d: %s", file, i+1, line)
			scripts, err = parseLine(scripts, line, source)
			if err != nil {
				t.Fatalf("%s: %v", source, err)
			}
		}
	}
	return scripts
}

func parseLine(scripts []*script, line, source string) ([]*script, error) {
	word, rest, _ := strings.Cut(line, " ")
	switch {
	case line == "" || word == "#":
		return scripts, nil
	case word == "==":
		name, databases, _ := strings.Cut(rest, " ")
		c := &script{name: name, databases: strings.Fields(databases)}
		for _, name := range c.databases {
			if _, ok := plainDrivers[name]; !ok {
				return nil, fmt.Errorf("unknown database %q", name)
			}
		}
		return append(scripts, c), nil
	case len(scripts) == 0:
		return nil, fmt.Errorf("%q comes before any case", word)
	}
	c := scripts[len(scripts)-1]
	switch word {
	case "dsn":
		c.params = append(c.params, strings.Split(rest, "&")...)
	case "setup":
		c.setup = append(c.setup, rest)
	default:
		s, err := parseStep(line)
		if err != nil {
			return nil, err
		}
		s.source = source
		c.steps = append(c.steps, s)
	}
	return scripts, nil
}

func parseStep(line string) (s step, err error) {
	if strings.HasPrefix(line, "@") {
		s.who, line, _ = strings.Cut(line[1:], " ")
	}
	switch s.who {
	case "a", "b":
		s.Conn = s.who
	case "", "2", "u":
	default:
		return s, fmt.Errorf("unknown runner @%s", s.who)
	}
	line, s.fails = strings.CutPrefix(line, "fails ")
	s.verb, line, _ = strings.Cut(line, " ")
	verb, ok := verbs[s.verb]
	if !ok {
		return s, fmt.Errorf("unknown verb %q", s.verb)
	}
	s.Op = verb.op
	if s.Op == peer.Begin {
		s.Level, ok = levels[line]
		if !ok {
			return s, fmt.Errorf("unknown level %q", line)
		}
		return s, nil
	}
	text, args, ok := strings.Cut(line, " :: ")
	s.SQL = strings.ReplaceAll(text, `\n`, "\n")
	if ok {
		err = json.Unmarshal([]byte(args), &s.Args)
	}
	for i, arg := range s.Args {
		if n, ok := arg.(float64); ok && n == float64(int64(n)) {
			s.Args[i] = int64(n)
		}
	}
	return s, err
}
