package differential

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// A family is a group of servers that share a dialect, named by its plain driver.
type family string

const (
	mysql    family = "mysql"
	postgres family = "pgx"
	sqlite   family = "sqlite"
)

// serverLabels are those by which a line of the grammar can ask for each server.
var serverLabels = map[string][]string{
	"mariadb": {"my", "maria"}, "mysql": {"my", "oracle"}, "postgres": {"pg"}, "postgres-next": {"pg"}, "sqlite": {"lite"},
}

var (
	labelled  = regexp.MustCompile(`^([a-z,]+): (.*)`)
	reference = regexp.MustCompile(`<[a-z][a-z ]*>`)
	// argumentMarker stands for an argument, by its index, until the statement's placeholders are numbered.
	argumentMarker = regexp.MustCompile(`\?[0-9]+`)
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
type domain struct {
	usual, odd []any
	// types has the PostgreSQL types that a parameter may be cast to.
	types []string
}

const uuidStem = "abcdef00-0000-4000-8000-00000000000"

var (
	integers = &domain{
		usual: []any{1, 2, 3, 4, 5},
		odd:   []any{0, -1, "2", "02", "2abc", " 3", 1.6, 2.0, 300, true, nil, []byte("1")},
		types: []string{"int", "bigint", "smallint", "numeric", "float8"},
	}
	texts = &domain{
		usual: []any{"a", "b", "e", "A", "2"},
		odd:   []any{"a ", "é", "É", "B", "", "1", "01", 1, 0, "a     ", "abcde", nil, []byte("a")},
		types: []string{"text", "varchar", "varchar(1)", "bpchar", "citext", "name"},
	}
	uuids = &domain{
		usual: []any{uuidStem + "1", uuidStem + "2", uuidStem + "3", uuidStem + "4"},
		odd:   []any{strings.ToUpper(uuidStem) + "1", strings.ReplaceAll(uuidStem, "-", "") + "2", "{" + uuidStem + "3}", uuidStem + "4 ", 0, nil},
		types: []string{"uuid", "text::uuid"},
	}
	smalls = &domain{usual: []any{1, 1, 2}, odd: []any{2}, types: []string{"int", "bigint"}}

	// ambiguous has the values of repeated parameters. Most change when they pass through another type.
	ambiguous = []any{"02", "02", "02", "02", "2", "01", " 2", 2, 1, "a ", strings.ToUpper(uuidStem) + "1"}
)

// An expander turns rules into statements.
type expander struct {
	*rand.Rand
	family family
	rules  map[string][]string
	tables []*table

	// The remaining fields belong to the statement being made.
	table, other *table
	args         []any
	// repeated is the marker of the argument that every <param> stands for, once there is one.
	repeated string
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (e *expander) oneIn(n int) bool { return e.IntN(n) == 0 }

// statements expands a text about a table. The text may hold several statements, with ;; between them.
func (e *expander) statements(t *table, text string) []statement {
	e.table = t
	e.args, e.repeated = nil, ""
	for e.other = t; e.other == t; {
		e.other = pick(e.Rand, e.tables)
	}
	var list []statement
	for part := range strings.SplitSeq(e.expand(text), " ;; ") {
		list = append(list, e.withPlaceholders(part))
	}
	return list
}

// withPlaceholders replaces the argument markers in a text with the server's placeholders. An argument that is
// used twice is sent once, except to MySQL, which has no numbered placeholders.
func (e *expander) withPlaceholders(text string) statement {
	var st statement
	numbers := map[string]int{}
	st.text = argumentMarker.ReplaceAllStringFunc(text, func(marker string) string {
		isNew := numbers[marker] == 0 || e.family == mysql
		if isNew {
			index, _ := strconv.Atoi(marker[1:]) // The pattern allows only digits.
			st.args = append(st.args, e.args[index])
			numbers[marker] = len(st.args)
		}
		switch {
		case e.family == postgres:
			return fmt.Sprintf("$%d", numbers[marker])
		case isNew:
			return "?"
		}
		return fmt.Sprintf("?%d", numbers[marker])
	})
	return st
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
	case "param":
		if e.repeated == "" {
			e.repeated = e.bind(pick(e.Rand, ambiguous))
		}
		return e.repeated
	case "ids":
		if t.ids == integers {
			return e.bind([]int{e.IntN(5), e.IntN(5)})
		}
		return e.bind([]string{pick(e.Rand, t.ids.usual).(string), pick(e.Rand, t.ids.usual).(string)})
	}
	panic("no rule for <" + name + ">")
}

// bind adds an argument and returns its marker.
func (e *expander) bind(v any) string {
	e.args = append(e.args, v)
	return fmt.Sprintf("?%d", len(e.args)-1)
}

// value returns a literal or a placeholder. A few placeholders repeat an earlier one, or have a cast.
func (e *expander) value(d *domain) string {
	if len(e.args) > 0 && e.oneIn(30) {
		return fmt.Sprintf("?%d", e.IntN(len(e.args))) + e.cast(d)
	}
	v := pick(e.Rand, d.usual)
	if e.oneIn(8) {
		v = pick(e.Rand, d.odd)
	}
	if e.oneIn(2) {
		return e.bind(v) + e.cast(d)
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

// cast sometimes returns a PostgreSQL cast to a type that suits the domain.
func (e *expander) cast(d *domain) string {
	if e.family != postgres || !e.oneIn(8) {
		return ""
	}
	return "::" + pick(e.Rand, d.types)
}
