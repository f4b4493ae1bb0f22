package sql

import "testing"

// The cases in test/cases cover the forms that every supported server has.
func TestTextParsedIntoDates(t *testing.T) {
	check(t, Analyze, `
pg: SELECT json_value(j, '$' RETURNING date) FROM t => read tables=t calls=json_value volatile=text read as a time

pg: SELECT json_value(j, '$' RETURNING int) FROM t => read tables=t calls=json_value

pg: SELECT * FROM json_table($1, '$' COLUMNS (value timestamp PATH '$')) => read calls=json_table volatile=text read as a time

pg: SELECT * FROM xmltable('/a' PASSING $1 COLUMNS d date) => read volatile=text read as a time

pg: SELECT date FROM xmltable('/a' PASSING $1 COLUMNS n int), t => read tables=t

pg: SELECT varchar(3) 'nowhere'::date => read volatile=text read as a time

pg: SELECT (ARRAY[$1, $2])[1]::date => read volatile=text read as a time

pg: SELECT ARRAY[$1, $2]::date[] => read

pg: WITH RECURSIVE a AS (SELECT x::date FROM b), b AS (SELECT $1 x) TABLE a => read volatile=text read as a time

my: SELECT date(a), CAST(a AS date) FROM t => read tables=t calls=date`)
}
