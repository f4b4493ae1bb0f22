package sql

import (
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// A class is a set of facts about how a word can be used.
type class uint16

// These classes differ from family to family.
const (
	// reserved never names a table unquoted, on any supported server of the family.
	reserved class = 1 << iota
	// syntax is never a routine of the catalog when a parenthesis follows it.
	syntax
	// infix is syntax after an operand, and may be a routine elsewhere.
	infix
	// prefix may have an operand after it, and is not one itself.
	prefix
	// clock reads the time.
	clock

	// The classes below are the same in every family. The first three keep a Query or a Mutation from resting on
	// a word that some server reads in a way of its own.

	// special may be a value or an operator, so it is never taken for a column or an alias.
	special
	// structural may start a clause or a join. Where it seems to be a name, the statement is not understood.
	structural
	// obscuring marks a query that may read more than its FROM clauses and column names show.
	obscuring
	// textType names a type of text, and formatted can make a constant whose text depends on the settings.
	textType
	formatted
)

const (
	// closed marks the reserved words after which no operand can start.
	closed = reserved | syntax
	// opening marks the other reserved words.
	opening = closed | prefix
	// ambiguous marks the words that are not certain to be names, whether or not the family reserves them.
	ambiguous = special | structural | obscuring
)

// A keyword has its word in lower case if the family's grammar knows it, and otherwise only a class.
type keyword struct {
	word  string
	class class
}

var commonClasses = map[class]string{
	special: `between current_catalog current_date current_role current_schema current_time current_timestamp
		current_user default false interval localtime localtimestamp session_user system_user true user utc_date
		utc_time utc_timestamp values xor`,
	structural: "cross except full inner intersect left offset outer returning right set",
	obscuring:  "against fetch for into lateral natural only procedure qualify straight_join table tablesample window with",
	textType:   "bpchar char character text varchar",
	formatted:  "bytea decode double float float4 float8 pi real",
}

var keywords = [...]map[string]keyword{
	// The reserved words are those that MySQL and MariaDB agree on.
	MySQL: keywordTable(map[class]string{
		opening: `add all alter and as asc between binary both by call case check collate column constraint convert
			create default delete desc describe distinct distinctrow div drop else elseif exists explain fetch for
			force foreign from grant having high_priority if ignore in index insert interval into is join key keys
			leading like limit lock low_priority match mod not on or partition primary procedure range references
			regexp repeat replace return rlike select separator set show sql_big_result sql_calc_found_rows
			sql_small_result straight_join table then to trailing union unique update use using values when where
			while with xor`,
		closed: `bigint blob char character cross current_user decimal double dual false float group inner int integer
			left natural null numeric order outer right smallint mediumint tinyint true unsigned varbinary varchar`,
		closed | clock:  "current_date current_time current_timestamp localtime localtimestamp utc_date utc_time utc_timestamp",
		clock:           "sysdate",
		syntax:          "cast json_table row",
		syntax | prefix: "any some sql_buffer_result sql_no_cache",
		prefix:          "sql_cache",
		infix:           "against columns member over",
		infix | prefix:  "escape except intersect of offset returning rows",
		0:               "do end lateral recursive value window",
	}),
	PostgreSQL: keywordTable(map[class]string{
		opening: `all analyse analyze and any array as asc asymmetric both case cast check collate column constraint
			create default deferrable desc distinct do else except fetch for foreign from grant having in initially
			intersect into lateral leading limit not offset on only or placing primary references returning select
			some symmetric table then to trailing union unique using variadic when where window with`,
		closed:         "current_catalog current_role current_user end false group null order session_user true user",
		closed | clock: "current_date current_time current_timestamp localtime localtimestamp",
		// These can name functions but not tables.
		reserved:                  "cross current_schema full inner isnull left natural notnull outer right",
		reserved | infix | prefix: "ilike is join like overlaps similar tablesample",
		// These can name tables but not functions.
		syntax: `bigint bit boolean char character coalesce dec decimal extract float greatest grouping int integer
			interval least nchar normalize nullif numeric operator position precision real row smallint time
			timestamp treat trim values varchar xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces
			xmlparse xmlpi xmlroot xmlserialize xmltable exists`,
		syntax | prefix: "between",
		infix:           "filter over repeatable second sets varying",
		infix | prefix:  "by columns escape groups passing path range rows set value zone",
		0:               "conflict cube delete first insert materialized merge next ordinality recursive rollup uescape update",
	}),
	SQLite: keywordTable(map[class]string{
		opening: `add all alter and as between case check collate commit constraint create default delete distinct drop
			else escape except exists foreign from having in index insert intersect into is join limit not nothing on
			or primary references returning select set table then to union unique update using values when where`,
		closed:         "group isnull notnull null order",
		clock:          "current_date current_time current_timestamp",
		syntax:         "cast raise",
		infix:          "filter over",
		infix | prefix: "by glob groups like match offset range regexp rows",
		0:              "conflict cross do end full inner left materialized natural outer recursive replace right window with",
	}),
}

func keywordTable(classes map[class]string) map[string]keyword {
	table := map[string]keyword{}
	for c, words := range classes {
		for word := range strings.FieldsSeq(words) {
			table[word] = keyword{word, c}
		}
	}
	for c, words := range commonClasses {
		for word := range strings.FieldsSeq(words) {
			table[word] = keyword{table[word].word, table[word].class | c}
		}
	}
	return table
}

// volatileKeywords has the keywords that rule out caching wherever they stand in a query, besides the clocks.
var volatileKeywords = map[string]bypass.Reason{
	"lock":                bypass.LockingRead,
	"procedure":           "PROCEDURE clause",
	"sql_calc_found_rows": "SQL_CALC_FOUND_ROWS",
	"sql_no_cache":        "SQL_NO_CACHE",
	"tablesample":         "TABLESAMPLE",
	"uescape":             bypass.Clock, // The string before it may spell "now" in escapes of its own choosing.
}

// impliedOperators has the operators that PostgreSQL looks up for a keyword.
var impliedOperators = map[string][]string{
	"between": {"<", "<=", ">", ">="},
	"in":      {"=", "<>"},
	"ilike":   {"~~*", "!~~*"},
	"like":    {"~~", "!~~"},
	"similar": {"~", "!~"},
	"case":    {"="}, "distinct": {"="}, "natural": {"="}, "nullif": {"="}, "using": {"="},
}
