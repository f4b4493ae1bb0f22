package sqltext

import (
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// class says how a keyword can be used in one family.
type class uint8

const (
	// reserved never names a table unquoted, on any supported server of the family.
	reserved class = 1 << iota
	// syntax is never a routine of the catalog when a parenthesis follows it.
	syntax
	// infix is syntax after an operand, and may be a routine elsewhere.
	infix
	// leads may have an operand after it, and is not one itself.
	leads
	// clock reads the time.
	clock
)

// A keyword's word is in lower case.
type keyword struct {
	word  string
	class class
	// volatile is the reason why the word rules out caching, if it does.
	volatile bypass.Reason
}

const (
	// closed marks the reserved words after which no operand can start.
	closed = reserved | syntax
	// opening marks the other reserved words.
	opening = closed | leads
)

var keywords = [...]map[string]*keyword{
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
		closed | clock: "current_date current_time current_timestamp localtime localtimestamp utc_date utc_time utc_timestamp",
		clock:          "sysdate",
		syntax:         "cast json_table row",
		syntax | leads: "any some sql_buffer_result sql_no_cache",
		leads:          "sql_cache",
		infix:          "against columns member over",
		infix | leads:  "escape except intersect of offset returning rows",
		0:              "do end lateral recursive value window",
	}, map[string]bypass.Reason{
		"sql_calc_found_rows": "SQL_CALC_FOUND_ROWS", "sql_no_cache": "SQL_NO_CACHE", "procedure": "PROCEDURE clause",
	}),
	PostgreSQL: keywordTable(map[class]string{
		opening: `all analyse analyze and any array as asc asymmetric both case cast check collate column constraint
			create default deferrable desc distinct do else except fetch for foreign from grant having in initially
			intersect into lateral leading limit not offset on only or placing primary references returning select
			some symmetric table then to trailing union unique using variadic when where window with`,
		closed:         "current_catalog current_role current_user end false group null order session_user true user",
		closed | clock: "current_date current_time current_timestamp localtime localtimestamp",
		// These can name functions but not tables.
		reserved:                 "cross current_schema full inner isnull left natural notnull outer right",
		reserved | infix | leads: "ilike is join like overlaps similar tablesample",
		// These can name tables but not functions.
		syntax: `bigint bit boolean char character coalesce dec decimal extract float greatest grouping int integer
			interval least nchar normalize nullif numeric operator position precision real row smallint time
			timestamp treat trim values varchar xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces
			xmlparse xmlpi xmlroot xmlserialize xmltable exists`,
		syntax | leads: "between",
		infix:          "filter over repeatable second sets varying",
		infix | leads:  "by columns escape groups passing path range rows set value zone",
		0:              "conflict cube delete first insert materialized merge next ordinality recursive rollup update",
	}, map[string]bypass.Reason{"tablesample": "TABLESAMPLE", "uescape": bypass.Clock}),
	SQLite: keywordTable(map[class]string{
		opening: `add all alter and as between case check collate commit constraint create default delete distinct drop
			else escape except exists foreign from having in index insert intersect into is join limit not nothing on
			or primary references returning select set table then to union unique update using values when where`,
		closed:        "group isnull notnull null order",
		clock:         "current_date current_time current_timestamp",
		syntax:        "cast raise",
		infix:         "filter over",
		infix | leads: "by glob groups like match offset range regexp rows",
		0:             "conflict do end materialized recursive replace window with",
	}, nil),
}

func keywordTable(classes map[class]string, volatile map[string]bypass.Reason) map[string]*keyword {
	table := map[string]*keyword{}
	for word, why := range volatile {
		table[word] = &keyword{word: word, volatile: why}
	}
	for c, words := range classes {
		for word := range strings.FieldsSeq(words) {
			table[word] = &keyword{word: word, class: c, volatile: volatile[word]}
			if c&clock != 0 {
				table[word].volatile = bypass.Clock
			}
		}
	}
	return table
}

// impliedOperators has the operators that PostgreSQL looks up for a keyword.
func impliedOperators(word string) []string {
	switch word {
	case "in":
		return equalityOperators
	case "case", "distinct", "natural", "nullif", "using":
		return equalityOperators[:1]
	case "between":
		return orderOperators
	case "like":
		return likeOperators
	case "ilike":
		return ilikeOperators
	case "similar":
		return similarOperators
	}
	return nil
}

var (
	equalityOperators = []string{"=", "<>"}
	orderOperators    = []string{"<", "<=", ">", ">="}
	likeOperators     = []string{"~~", "!~~"}
	ilikeOperators    = []string{"~~*", "!~~*"}
	similarOperators  = []string{"~", "!~"}
)

// clockBelow returns the number of arguments below which a function reads the clock.
func clockBelow(function string, f Family) int {
	var buf [maxKeyword]byte
	switch name := foldInto(&buf, function); f {
	case MySQL:
		if string(name) == "unix_timestamp" {
			return 1
		}
	case PostgreSQL:
		if string(name) == "age" {
			return 2
		}
	case SQLite:
		switch string(name) {
		case "date", "time", "datetime", "julianday", "unixepoch":
			return 1
		case "strftime":
			return 2
		}
	}
	return 0
}
