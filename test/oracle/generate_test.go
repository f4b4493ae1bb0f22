package oracle

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sql"
)

// rules gives the choices for each <symbol>, parted by " | ". The first choice must not recurse.
type rules map[string]string

var commonRules = rules{
	"statement": "<query> | <query> | <with> <select> | <write>",
	"write": "DELETE FROM <table> WHERE <cond> | INSERT INTO <table> (<id>, <id>) VALUES (<expr>, <expr>) <upsert> | " +
		"INSERT INTO <table> (<id>) SELECT <expr> FROM <from> WHERE <cond> <upsert> | " +
		"UPDATE <table> SET <id> = <expr>, <id> = <expr> WHERE <cond> | <ownwrite>",
	"with":  "WITH <cte> | WITH <cte>, <cte> | WITH RECURSIVE <cte>, <cte>",
	"cte":   "<id> AS (<query>) | <id> (<id>) AS (<query>)",
	"query": "<select> | <select> | <select> UNION ALL <select> | <select> ORDER BY <expr>, <expr> LIMIT 1",
	"select": "SELECT <expr> FROM <table> | SELECT <expr> AS <id>, <expr> FROM <from> WHERE <cond> | SELECT * FROM <from> | " +
		"SELECT DISTINCT <expr> FROM <from> GROUP BY <expr>, <expr> HAVING <cond> | " +
		"SELECT <expr> FROM <from> WINDOW w AS (ORDER BY <expr>), v AS (PARTITION BY <expr>)",
	"from": "<item> | <item>, <from> | <item> JOIN <item> ON <cond> | <item> LEFT JOIN <item> ON <cond>, <from> | " +
		"<item> CROSS JOIN <item> | <item> JOIN <item> USING (<id>), <item> | <item> NATURAL JOIN <item>",
	"item":  "<table> | <table> AS <id> | <table> <id> | (<query>) AS <id> | (<item> JOIN <item> ON <cond>) | <ownitem>",
	"table": "<id> | <id> | <id>.<id>",
	"cond": "<id> = <value> | <expr> < <expr> | <cond> AND <cond> | NOT (<cond>) | <expr> IN (<query>) | EXISTS (<query>) | " +
		"<expr> IS NOT NULL | <expr> NOT LIKE (<expr>) | <expr> BETWEEN (<expr>) AND <expr> | <owncond>",
	"expr": "<id> | <value> | <id>.<id> | <function>(<expr>) | <function>(<expr>, <expr>) | (<query>) | <expr> + <expr> | " +
		"CASE WHEN <cond> THEN <expr> ELSE <expr> END | CAST(<expr> AS DECIMAL(5, 2)) | <ownexpr>",
	"id":       "t<n> | t<n> | t<n> | t<n> | t<n> | c | <quoted> | <quoted> | <keyword> | é<n>",
	"function": "f<n> | f<n> | f<n> | <keyword>",
	"value":    "1 | 1.5e3 | 'a''b' | '/* (' | '; --' | NULL | <ownvalue>",
}

var ownRules = map[sql.Family]rules{
	sql.MySQL: {
		"ownwrite": "REPLACE <table> SET <id> = <expr> | UPDATE IGNORE <from> SET <id> = <expr> | " +
			"DELETE <id>, <id>.* FROM <from> WHERE <cond> | DELETE FROM <id> USING <from> | <with> UPDATE <from> SET <id> = 1",
		"upsert":   " | ON DUPLICATE KEY UPDATE <id> = <expr>, <id> = VALUES(<id>)",
		"ownitem":  "<table> PARTITION (p) | <table> USE INDEX FOR ORDER BY (i) | <table> FORCE INDEX FOR JOIN (i, j)",
		"owncond":  "<id> <=> <value> | <expr> REGEXP <expr> | <id> = 1--<expr> | <id> = 1 /*! OR <function>(1) */",
		"ownexpr":  "<id> | s.<function>(<expr>) | IF(<cond>, <expr>, 1) | EXTRACT(DAY FROM <expr>) | SUM(<expr>) OVER (ORDER BY <id>)",
		"ownvalue": `? | 'a\'b' | "x\\" | 0x1f`,
		"quoted":   "`q<n>` | `a``b` | `from` | 1t<n>",
		"keyword":  "offset | value | end | do | columns | against | escape | any | returning | temp | status | share",
		"gap":      "/* ' */ | #'\n | -- \"\n",
	},
	sql.PostgreSQL: {
		"ownwrite": "DELETE FROM ONLY <table> USING <from> RETURNING <expr>, <expr> | " +
			"UPDATE <table> AS <id> SET (<id>, <id>) = (<expr>, <expr>) FROM <from> RETURNING <expr> | " +
			"WITH <id> AS (<write>), <id> AS MATERIALIZED (<query>) <select> | <with> DELETE FROM <table> | " +
			"MERGE INTO <table> USING <item> ON <cond> WHEN MATCHED THEN UPDATE SET <id> = <expr>, <id> = 1 " +
			"WHEN NOT MATCHED THEN INSERT (<id>) VALUES (<expr>)",
		"upsert": " | ON CONFLICT (<id>) DO UPDATE SET <id> = <expr>, <id> = 1 | ON CONFLICT DO NOTHING",
		"ownitem": "ONLY <table> | LATERAL <function>(<expr>) <id>(<id>) | (VALUES (<expr>), (1)) v(a) | (TABLE <table>) x | values | " +
			"ROWS FROM (<function>(1), <function>(2)) WITH ORDINALITY | (<select> FOR UPDATE) x",
		"owncond": "<id> @> <value> | <expr> IS DISTINCT FROM <expr> | <expr> = ANY (ARRAY[<expr>, <expr>]) | <expr> ILIKE (<expr>)",
		"ownexpr": "<id>::varchar(3) | s.<function>(<expr>) | EXTRACT(DAY FROM <expr>) | <expr> AT TIME ZONE <expr> | " +
			"<function>(<expr>) FILTER (WHERE <cond>) OVER (ORDER BY <expr>) | (<id>).<id> | <expr> OPERATOR(pg_catalog.+) <expr>",
		"ownvalue": "$1 | E'a\\'b' | 'x\\' | $a$ $$ ' $a$ | E'a'\n'\\''",
		"quoted":   `"Q<n>" | "a""b" | "from" | T<n>`,
		"keyword": "update | delete | insert | merge | set | filter | over | rows | by | zone | conflict | recursive | " +
			"materialized | first | cube | escape | value | ordinality | time | operator | columns | cycle",
		"gap": "/* /* ' */ ' */ | --'\n | --\"\r",
	},
	sql.SQLite: {
		"ownwrite": "REPLACE INTO <table> VALUES (<expr>) | UPDATE OR REPLACE <table> SET <id> = <expr> FROM <from> RETURNING <expr>, 1 | " +
			"<with> INSERT OR IGNORE INTO <table> <select>",
		"upsert":   " | ON CONFLICT (<id>) DO UPDATE SET <id> = <expr>, <id> = 1 | ON CONFLICT DO NOTHING",
		"ownitem":  "'s<n>' | 'main'.'s<n>' | <function>(<expr>) | <table> INDEXED BY i | (<item>, <item>)",
		"owncond":  "<id> == <value> | <expr> IN <table> | <expr> NOT IN 's<n>' | <expr> IS NOT DISTINCT FROM <expr> | <expr> GLOB (<expr>)",
		"ownexpr":  "'s'.<id> | <function>(<expr>) FILTER (WHERE <cond>) OVER (ORDER BY <expr>)",
		"ownvalue": `? | ?3 | :a | @b | $c | 'x\' | x'00'`,
		"quoted":   "\"q<n>\" | [a'b] | `from` | \"a\"\"b\"",
		"keyword":  "replace | with | filter | over | rows | by | conflict | recursive | materialized | offset | like | do | end | window | left",
		"gap":      "/* /* ' */ | --'\n",
	},
}

// leaves keep all their choices at any depth.
var leaves = []string{"<id>", "<quoted>", "<keyword>", "<function>", "<value>"}

var symbol = regexp.MustCompile(`<[a-z]+>| `)

// generate returns the same n statements on every run. Keywords stand as names, so not all are valid.
func generate(family sql.Family, n int) []string {
	all := maps.Clone(commonRules)
	maps.Copy(all, ownRules[family])
	choices := map[string][]string{}
	for name, rule := range all {
		choices["<"+name+">"] = strings.Split(rule, " | ")
	}
	random := rand.New(rand.NewPCG(1, uint64(family)))
	var expand func(text string, depth int) string
	expand = func(text string, depth int) string {
		return symbol.ReplaceAllStringFunc(text, func(s string) string {
			options := choices[s]
			switch {
			case s == " " && random.IntN(30) == 0:
				return " " + choices["<gap>"][random.IntN(len(choices["<gap>"]))]
			case s == " ":
				return s
			case s == "<n>":
				return strconv.Itoa(random.IntN(1000))
			case depth > 5 && !slices.Contains(leaves, s):
				options = options[:1]
			}
			return expand(options[random.IntN(len(options))], depth+1)
		})
	}
	corpus := make([]string, n)
	for i := range corpus {
		corpus[i] = expand("<statement>", 0)
	}
	return corpus
}
