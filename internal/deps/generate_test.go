package deps_test

import (
	"fmt"
	"regexp"
	"strings"

	"pgregory.net/rapid"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// modelSchema returns the tables that generated statements use, and the DDL for them.
func modelSchema(family sql.Family) (*schema, []string) {
	key, word, label := "INTEGER PRIMARY KEY", "VARCHAR(4) COLLATE NOCASE", "VARCHAR(4)"
	wordType := catalog.Text
	switch family {
	case sql.MySQL:
		key, word, label = "INT PRIMARY KEY AUTO_INCREMENT", "VARCHAR(4)", "VARBINARY(4)"
	case sql.PostgreSQL:
		key, word, wordType = "INT PRIMARY KEY DEFAULT 6", "VARCHAR(4)", catalog.ExactText
	case sql.SQLite:
	}
	gross := number("gross")
	gross.Computed = true
	s := newSchema(family)
	s.add("shop", 1, serial("id"), catalog.Column{Name: "name", Type: wordType, Max: 4, Unique: true}, number("boss"))
	s.add("item", 1, serial("id"), number("shop_id"), number("price"),
		catalog.Column{Name: "label", Type: catalog.ExactText, Max: 4}, catalog.Column{Name: "score"}, gross)
	s.add("link", 2, number("item_id"), number("shop_id"), number("weight"), catalog.Column{Name: "score"})
	return s, []string{
		"CREATE TABLE shop (id " + key + ", name " + word + " UNIQUE, boss INT)",
		"CREATE TABLE item (id " + key + ", shop_id INT DEFAULT 2, price INT, label " + label +
			", score REAL, gross INT GENERATED ALWAYS AS (price * 2) STORED)",
		"CREATE TABLE link (item_id INT, shop_id INT, weight INT, score REAL, PRIMARY KEY (item_id, shop_id))",
	}
}

var modelRows = []string{
	"DELETE FROM shop", "DELETE FROM item", "DELETE FROM link",
	"INSERT INTO shop VALUES (1, 'a', 2), (2, 'b', NULL), (3, 'c', 1)",
	"INSERT INTO item (id, shop_id, price, label, score) VALUES (1, 1, 1, 'a', 1), (2, 1, 2, 'b', NULL), (3, 2, 1, 'a', 2), (4, 4, 3, NULL, 3)",
	"INSERT INTO link VALUES (1, 1, 1, 1), (1, 2, 2, NULL), (2, 2, 1, 2), (3, 1, 3, 1)",
}

// grammar gives the choices for each <symbol>. A choice that starts with letters and a colon is only for those
// of MySQL, PostgreSQL and SQLite. Every LIMIT follows a total order, so that a result is fixed by the rows.
var grammar = map[string][]string{
	"n":   {"<small>", "<small>", "<small>", "<int>", "<int>", "<int>", "<int>", "<odd>"},
	"odd": {"0", "NULL", "'2'", "'02'", "2.0", "1.6", "1 + 1", "-1", "<digits>", "m:'2x'", "ms:' 2'", "p:2::bigint", "ms:TRUE"},
	"s":   {"'a'", "'b'", "'d'", "<string>", "<string>", "'A'", "'a '", "'a     '", "NULL", "ms:1", "lower('A')"},

	"itemTerm": {"id = <n>", "id = <n>", "item.id IN (<n>, <n>)", "<n> = id", "shop_id = <n>", "shop_id = <n>", "shop_id IN (<n>, <n>)",
		"price = <n>", "label = <s>", "gross = <n>", "price > <n>", "score IS NULL", "score = <n>", "p:id = ANY(<ints>)",
		"p:shop_id = ANY(<ints>::int[])", "NOT id = <n>", "id NOT IN (<n>)", "(<itemWhere>)", "ms:price BETWEEN 0 AND id = <n>",
		"CASE WHEN price = 1 AND id = <n> AND score = 1 THEN false ELSE true END", "(id = <n>) IS NOT TRUE", "s:rowid = <n>",
		"shop_id IN (SELECT id FROM shop WHERE <shopWhere>)", "price >= (SELECT max(i.price) FROM item i WHERE i.shop_id = <n>)",
		"EXISTS (SELECT * FROM link WHERE link.item_id = item.id AND weight = price)"},
	"itemWhere": {"<itemTerm>", "<itemTerm>", "<itemTerm>", "<itemTerm> AND <itemTerm>", "<itemTerm> AND <itemTerm>", "<itemTerm> AND <itemTerm> OR <itemTerm>"},
	"shopTerm":  {"id = <n>", "id = <n>", "name = <s>", "name IN (<s>, <s>)", "boss = <n>", "boss IS NULL"},
	"shopWhere": {"<shopTerm>", "<shopTerm>", "<shopTerm> AND <shopTerm>"},
	"linkTerm": {"item_id = <n> AND shop_id = <n>", "item_id = <n> AND shop_id IN (<n>, <n>)", "item_id = <n>", "shop_id = <n>",
		"weight = <n>", "score > 1", "(item_id, shop_id) IN ((<n>, <n>), (<n>, <n>))"},
	"linkWhere": {"<linkTerm>", "<linkTerm>", "<linkTerm> AND <linkTerm>"},

	"limit":     {"", "LIMIT 1", "LIMIT 2", "LIMIT <int>", "LIMIT 1 OFFSET 1", "LIMIT 1 OFFSET 0", "ms:LIMIT 1, 1"},
	"itemList":  {"*", "item.*", "id", "id, price", "price, label, id", "price AS id, id AS n", "id, gross", "price", "1", "p:item", "p:to_json(item.*)::text"},
	"itemOrder": {"", "ORDER BY item.id <limit>", "ORDER BY price DESC, item.id <limit>", "ORDER BY score, item.id <limit>"},
	"join":      {"JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "ps:FULL JOIN"},
	"joinOn":    {"s.id = i.shop_id", "i.shop_id = s.id AND s.boss IS NOT NULL", "s.boss = i.price", "s.id = i.shop_id AND s.boss = <n>"},
	"joinList":  {"*", "i.*, s.id, s.name", "i.id, s.id AS sid, s.boss", "i.id, s.name", "s.*, i.price"},
	"joinTerm":  {"i.id = <n>", "i.id IN (<n>, <n>)", "i.shop_id = <n>", "i.price > <n>", "s.id = <n>", "s.name = <s>", "s.id IS NULL", "boss = <n>"},
	"joinTail":  {"", "ORDER BY i.id, s.id <limit>", "ORDER BY s.name, i.id, s.id <limit>"},
	"read": {
		"SELECT <itemList> FROM item WHERE <itemWhere> <itemOrder>",
		"SELECT <itemList> FROM item WHERE <itemWhere> <itemOrder>",
		"SELECT * FROM item WHERE shop_id = <n> AND <itemTerm> <itemOrder>",
		"SELECT <itemList> FROM item <itemOrder>",
		"SELECT id, price AS n FROM item WHERE <itemWhere> ORDER BY n, id LIMIT 1",
		"SELECT * FROM item WHERE <itemWhere> ORDER BY 3, 1 LIMIT 1",
		"SELECT count(*) FROM item WHERE <itemWhere>",
		"SELECT sum(price * 2) FROM item WHERE <itemWhere>",
		"SELECT id, count(*) OVER () FROM item WHERE <itemWhere> ORDER BY id LIMIT 1",
		"SELECT DISTINCT price FROM item WHERE <itemWhere>",
		"SELECT shop_id, max(gross) FROM item GROUP BY shop_id HAVING count(label) > 0",
		"SELECT * FROM shop WHERE <shopWhere>",
		"SELECT id FROM shop WHERE <shopWhere> ORDER BY id <limit>",
		"SELECT * FROM link WHERE <linkWhere> ORDER BY score, item_id, shop_id <limit>",
		"SELECT weight FROM link WHERE <linkWhere>",
		"SELECT <joinList> FROM item i <join> shop s ON <joinOn> WHERE <joinTerm> <joinTail>",
		"SELECT <joinList> FROM item i <join> shop s ON <joinOn> WHERE <joinTerm> AND <joinTerm> <joinTail>",
		"SELECT * FROM item i LEFT JOIN shop s ON s.id = i.shop_id <join> shop b ON b.id = s.boss WHERE i.price = <n> ORDER BY i.id <limit>",
		"SELECT * FROM shop s <join> link l ON l.shop_id = s.id WHERE s.id IN (<n>, <n>) ORDER BY s.id, l.item_id <limit>",
		"SELECT * FROM item i <join> link l ON l.item_id = i.id AND l.shop_id = i.shop_id WHERE i.id = <n>",
		"SELECT * FROM item <join> link USING (shop_id) WHERE shop_id = <n>",
		"SELECT count(*) FROM item NATURAL JOIN link",
		"SELECT id FROM item WHERE <itemWhere> EXCEPT SELECT id FROM shop WHERE <shopWhere>",
		"SELECT x.price FROM (SELECT * FROM item WHERE <itemWhere>) x WHERE x.id > 1",
		"SELECT EXISTS (SELECT 1 FROM item WHERE <itemWhere>)",
	},

	"key":     {"<n>", "5", "6", "NULL", "mp:DEFAULT"},
	"itemRow": {"(<key>, <n>, <n>, <s>)"},
	"itemSet": {"price = <n>", "shop_id = <n>", "label = <s>", "score = <n>", "price = price + 1", "id = <n>", "score = NULL",
		"<itemSet>, score = 2", "shop_id = <n>, price = <n>, label = <s>", "shop_id = <n>, price = <n>, label = <s>, score = <n>"},
	"shopSet": {"name = <s>", "boss = <n>", "name = <s>, boss = <n>"},
	"linkSet": {"weight = <n>", "score = <n>", "weight = weight, score = <n>", "weight = <n>, score = 3", "shop_id = <n>"},
	"conflict": {"", "", "ps:ON CONFLICT DO NOTHING", "ps:ON CONFLICT (id) DO UPDATE SET shop_id = excluded.shop_id",
		"ps:ON CONFLICT (id) DO UPDATE SET price = <n>, shop_id = <n>, label = 'a' WHERE item.price > 0", "ps:RETURNING id",
		"m:ON DUPLICATE KEY UPDATE id = id", "m:ON DUPLICATE KEY UPDATE <itemSet>"},
	"insert": {"INSERT", "INSERT", "INSERT", "m:INSERT IGNORE", "s:INSERT OR IGNORE", "ms:REPLACE", "s:INSERT OR REPLACE"},
	"write": {
		"UPDATE item SET <itemSet> WHERE id = <n>",
		"UPDATE item SET <itemSet> WHERE id = <n>",
		"UPDATE item SET <itemSet> WHERE <itemWhere>",
		"UPDATE item SET id = 2, <itemSet> WHERE id = 2",
		"UPDATE shop SET <shopSet> WHERE <shopWhere>",
		"UPDATE shop SET <shopSet> WHERE id = <n>",
		"UPDATE link SET <linkSet> WHERE <linkWhere>",
		"UPDATE link SET <linkSet> WHERE item_id = <n> AND shop_id IN (1, 2)",
		"DELETE FROM item WHERE <itemWhere>",
		"DELETE FROM shop WHERE <shopWhere>",
		"DELETE FROM link WHERE <linkWhere>",
		"<insert> INTO item (id, shop_id, price, label) VALUES <itemRow> <conflict>",
		"<insert> INTO item (id, shop_id, price, label) VALUES <itemRow>, <itemRow> <conflict>",
		"INSERT INTO item (price) VALUES (<n>)",
		"INSERT INTO item (id, price) SELECT id + 4, boss FROM shop WHERE <shopWhere> <conflict>",
		"<insert> INTO shop VALUES (<key>, <s>, <n>)",
		"<insert> INTO shop VALUES (4, 'd', <n>)",
		"ps:INSERT INTO shop VALUES (5, <s>, 1) ON CONFLICT (name) DO UPDATE SET boss = 3",
		"<insert> INTO link VALUES (<n>, <n>, <n>, 1)",
		"ps:INSERT INTO link VALUES (<n>, <n>, 1, 1) ON CONFLICT (shop_id, item_id) DO UPDATE SET <linkSet>",
	},
}

var (
	symbolPattern = regexp.MustCompile(`<[a-zA-Z]+>`)
	familyPattern = regexp.MustCompile(`^[mps]+:`)
	familyLetters = map[sql.Family]string{sql.MySQL: "m", sql.PostgreSQL: "p", sql.SQLite: "s"}
)

// generator makes statements for one family of servers.
type generator struct {
	family  sql.Family
	choices map[string][]string
}

func newGenerator(family sql.Family) *generator {
	g := &generator{family, map[string][]string{}}
	for symbol, choices := range grammar {
		for _, choice := range choices {
			if only := familyPattern.FindString(choice); only == "" || strings.Contains(only, familyLetters[family]) {
				g.choices[symbol] = append(g.choices[symbol], choice[len(only):])
			}
		}
	}
	return g
}

// pick draws evenly, where rapid's own draws favour the first few.
func pick(t *rapid.T, n int) int {
	const spread, shift = 0x9E3779B97F4A7C15, 40
	return int(rapid.Uint64().Draw(t, "choice") * spread >> shift % uint64(n))
}

func (g *generator) draw(t *rapid.T, symbol string) statement {
	var s statement
	s.text = g.expand(t, &s, "<"+symbol+">")
	return s
}

func (g *generator) expand(t *rapid.T, s *statement, symbol string) string {
	small := func() int64 { return int64(1 + pick(t, 5)%4) }
	switch symbol {
	case "<small>":
		return fmt.Sprint(small())
	case "<int>":
		s.args = append(s.args, small())
	case "<ints>":
		s.args = append(s.args, []int64{small(), small()})
	case "<digits>":
		s.args = append(s.args, fmt.Sprint(small()))
	case "<string>":
		s.args = append(s.args, string(rune('a'+pick(t, 4))))
	default:
		choices := g.choices[strings.Trim(symbol, "<>")]
		return symbolPattern.ReplaceAllStringFunc(choices[pick(t, len(choices))], func(inner string) string {
			return g.expand(t, s, inner)
		})
	}
	if g.family == sql.PostgreSQL {
		return fmt.Sprint("$", len(s.args))
	}
	return "?"
}
