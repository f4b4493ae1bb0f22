package differential

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// serverLabels are those by which a line of the grammar can ask for each server.
var serverLabels = map[string][]string{
	"mariadb": {"my", "maria"}, "mysql": {"my", "oracle"}, "postgres": {"pg"}, "postgres-next": {"pg"}, "sqlite": {"lite"},
}

var (
	labelled  = regexp.MustCompile(`^([a-z,]+): (.*)`)
	reference = regexp.MustCompile(`<[a-z][a-z ]*>`)
)

// rulesFor returns the alternatives that a server has for each rule.
func rulesFor(s *testenv.Server) map[string][]string {
	chosen := map[string][]string{}
	for name, lines := range rules {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			line = strings.TrimSpace(line)
			if match := labelled.FindStringSubmatch(line); match != nil {
				if !slices.ContainsFunc(strings.Split(match[1], ","), func(l string) bool { return slices.Contains(serverLabels[s.Name], l) }) {
					continue
				}
				line = match[2]
			}
			chosen[name] = append(chosen[name], line)
		}
	}
	return chosen
}

// A domain has few values, so that reads and writes often meet. The odd ones are other spellings of the usual
// ones, or values that a server converts or refuses.
type domain struct{ usual, odd []any }

const uuidStem = "abcdef00-0000-4000-8000-00000000000"

var (
	integers = &domain{[]any{1, 2, 3, 4, 5}, []any{0, -1, "2", "02", "2abc", " 3", 1.6, 2.0, 300, true, nil, []byte("1")}}
	texts    = &domain{[]any{"a", "b", "e", "A", "c"}, []any{"a ", "é", "É", "B", "", "1", "01", 1, 0, "a     ", "abcde", nil, []byte("a")}}
	uuids    = &domain{
		[]any{uuidStem + "1", uuidStem + "2", uuidStem + "3", uuidStem + "4"},
		[]any{strings.ToUpper(uuidStem) + "1", strings.ReplaceAll(uuidStem, "-", "") + "2", "{" + uuidStem + "3}", uuidStem + "4 ", 0, nil},
	}
	smalls = &domain{[]any{1, 1, 2}, []any{2}}
)

// An expander turns rules into statements.
type expander struct {
	*rand.Rand
	family sql.Family
	rules  map[string][]string
	tables []*table

	// table, other and args belong to the statement being made.
	table, other *table
	args         []any
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (e *expander) oneIn(n int) bool { return e.IntN(n) == 0 }

// statements expands a text about a table. The text may hold several statements, with ;; between them.
func (e *expander) statements(t *table, text string) []statement {
	e.table, e.args = t, nil
	for e.other = t; e.other == t; {
		e.other = pick(e.Rand, e.tables)
	}
	var list []statement
	for part := range strings.SplitSeq(e.expand(text), " ;; ") {
		n := strings.Count(part, "?")
		list, e.args = append(list, statement{part, e.args[:n]}), e.args[n:]
	}
	return list
}

func (e *expander) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(name string) string {
		name = name[1 : len(name)-1]
		if alternatives := e.rules[name]; alternatives != nil {
			return e.expand(pick(e.Rand, alternatives))
		}
		return e.terminal(name)
	})
}

func (e *expander) terminal(name string) string {
	t := e.table
	switch name {
	case "t":
		return t.name
	case "other":
		return e.other.name
	case "parent":
		return t.parent.name
	case "primary":
		return t.primary
	case "rest":
		if t.primary == "id" {
			return ""
		}
		return " AND k = " + e.value(smalls)
	case "id":
		return e.value(t.ids)
	case "ref":
		return e.value(t.parent.ids)
	case "int":
		return e.value(integers)
	case "text":
		return e.value(texts)
	case "small":
		return e.value(smalls)
	case "ids":
		if t.ids == integers {
			return e.bind([]int{e.IntN(5), e.IntN(5)})
		}
		return e.bind([]string{pick(e.Rand, t.ids.usual).(string), pick(e.Rand, t.ids.usual).(string)})
	}
	panic("no rule for <" + name + ">")
}

func (e *expander) bind(v any) string {
	e.args = append(e.args, v)
	return "?"
}

// value returns a literal or a placeholder.
func (e *expander) value(d *domain) string {
	v := pick(e.Rand, d.usual)
	if e.oneIn(8) {
		v = pick(e.Rand, d.odd)
	}
	if e.oneIn(2) {
		return e.bind(v)
	}
	switch v := v.(type) {
	case nil:
		return "NULL"
	case string:
		return "'" + v + "'"
	case []byte:
		return fmt.Sprintf("x'%x'", v)
	case float64:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprint(v)
}
