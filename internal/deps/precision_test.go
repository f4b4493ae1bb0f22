package deps_test

import (
	dbsql "database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	uuidA = "0a1b2c3d-0000-4000-8000-00000000000a"
	uuidB = "0a1b2c3d-0000-4000-8000-00000000000b"
)

var bytesA = [16]byte{0x0a, 0x1b, 0x2c, 0x3d, 6: 0x40, 8: 0x80, 15: 0x0a}

// uuid is like the types of the UUID libraries, and swapped is sent as something other than its bytes.
type (
	uuid    [16]byte
	swapped [16]byte
	shifted int
)

func (u uuid) Value() (driver.Value, error)    { return fmt.Sprintf("%x", u[:]), nil }
func (swapped) Value() (driver.Value, error)   { return uuidB, nil }
func (s shifted) Value() (driver.Value, error) { return int64(s) + 1, nil }

func blog(family sql.Family) *schema {
	id := catalog.Column{Name: "id", Type: catalog.UUID}
	if family == sql.MySQL {
		id.Type = catalog.Text
	}
	s := newSchema(family)
	s.add("item", 1, number("id"), number("shop_id"), number("price"))
	s.add("users", 1, serial("id"), catalog.Column{Name: "email", Type: catalog.Text, Unique: true}, number("user"))
	s.add("posts", 1, serial("id"), number("user_id"), number("views"), catalog.Column{Name: "deleted_at"})
	s.add("likes", 2, number("post_id"), number("user_id"), number("stars"))
	s.add("tokens", 1, id, number("uses"))
	s.add("loose", 0, number("a"), number("b"))
	return s
}

// result takes the names of the columns and then the cells, with int for int64.
func result(names string, cells ...driver.Value) *codec.Result {
	r := &codec.Result{Cells: cells}
	for name := range strings.FieldsSeq(names) {
		r.Columns = append(r.Columns, codec.Column{Name: name})
	}
	for i, cell := range cells {
		if n, ok := cell.(int); ok {
			cells[i] = int64(n)
		}
	}
	return r
}

const postColumns = "id user_id views deleted_at"

var precisionCases = []struct {
	name       string
	family     sql.Family
	read       statement
	result     *codec.Result
	kept, lost []statement
}{{
	"rows by key", sql.MySQL,
	q("SELECT * FROM item WHERE id IN (?, ?) ORDER BY id", int64(10), uint64(12)),
	result("id shop_id price", 10, 1, 100, 12, 2, 300),
	[]statement{
		q("UPDATE item SET price = ? WHERE id = ?", 1, 11),
		q("INSERT INTO item (id, shop_id, price) VALUES (?, ?, ?)", 13, 1, 1),
		q("INSERT INTO item (price) SELECT views FROM posts"),
		q("DELETE FROM item WHERE id IN (9, 11) LIMIT 1;"),
	},
	[]statement{
		q("DELETE FROM item WHERE id = ?", 12),
		q("UPDATE item SET price = 1 WHERE ID = ?", "010"),
		q("UPDATE item SET price = 1 WHERE id = '10abc'"),
		q("UPDATE item SET id = 20 WHERE id = 11"),
		q("UPDATE item SET price = 1 WHERE id = 11 OR price = 200"),
		q("UPDATE item SET price = 1 WHERE id = 11 AND 0 || 1"),
		q("UPDATE item SET price = 1 WHERE id = 11 AND 0 OR .item.price"),
		q("UPDATE item SET price = 1 WHERE /*!99999 id = 11 AND */ 1"),
		q("UPDATE item SET price = 1 WHERE id = 11 AND offset OR 1"),
		q("UPDATE item SET price = 1 WHERE id = 11; UPDATE item SET price = 2"),
		q("UPDATE item SET price = 1 WHERE id IN ('9', 11)"),
		q("REPLACE INTO item VALUES (13, 1, 1)"),
		q("INSERT INTO item VALUES (13, 1, 1) ON DUPLICATE KEY UPDATE price = 1"),
	},
}, {
	"a key not found", sql.MySQL,
	q("SELECT views FROM posts WHERE id = 20"), result("views"),
	[]statement{q("INSERT INTO posts (id) VALUES (21), (22)"), q("UPDATE posts SET user_id = 1")},
	[]statement{
		q("INSERT INTO posts (id) VALUES (21), (20)"),
		q("INSERT INTO posts (id) VALUES (0)"),
		q("INSERT INTO posts (id) VALUES (NULL)"),
		q("INSERT INTO posts (id) VALUES (19.6)"),
		q("INSERT INTO posts (id) VALUES (99999999999)"),
		q("INSERT INTO posts () VALUES ()"),
	},
}, {
	"one key of two found", sql.MySQL,
	q("SELECT views FROM posts WHERE id IN (1, 20)"), result("views", 0),
	[]statement{q("INSERT INTO posts (id) VALUES (21)")},
	[]statement{q("INSERT INTO posts (views) VALUES (1)")},
}, {
	"rows without a partner", sql.MySQL,
	q("SELECT p.id, u.id FROM posts p LEFT JOIN users u ON u.id = p.user_id WHERE u.id IS NULL"), result("id id"),
	[]statement{q("DELETE FROM posts WHERE id = 1")},
	[]statement{q("DELETE FROM users WHERE id = 1")},
}, {
	"a match on part of the key", sql.SQLite,
	q("SELECT * FROM likes WHERE post_id = 1 AND stars > 3"), result("post_id user_id stars"),
	[]statement{q("UPDATE likes SET stars = 5 WHERE post_id = 2 AND user_id = 1")},
	[]statement{q("UPDATE likes SET stars = 5 WHERE post_id = 1 AND user_id = 2")},
}, {
	"children of one parent", sql.PostgreSQL,
	q("SELECT * FROM item WHERE shop_id = $1 ORDER BY id LIMIT $2", 1, 20),
	result("id shop_id price", 10, 1, 100, 11, 1, 200),
	[]statement{
		q("UPDATE item SET price = $1 WHERE id = $2", 1, 12),
		q("INSERT INTO item (id, shop_id, price) VALUES ($1, $2, $3)", 13, 2, 1),
		q("INSERT INTO item VALUES (13, $1, 1), (14, $2, 1)", (*int)(nil), dbsql.NullInt32{Int32: 2, Valid: true}),
		q("UPDATE item SET shop_id = $1 WHERE id = $2", new(uint(3)), 12),
		q("DELETE FROM item WHERE id = ANY($1)", []int32{12, 13}),
	},
	[]statement{
		q("UPDATE item SET shop_id = $1 WHERE id = $2", 1, 12),
		q("UPDATE item SET shop_id = $1 WHERE id = $2", 2, 10),
		q("UPDATE item SET shop_id = $1 WHERE id = 12", shifted(0)),
		q("INSERT INTO item VALUES (13, DEFAULT, 1)"),
		q("UPDATE item SET price = 1 WHERE id = $1", 5, 10),
	},
}, {
	"an unread column", sql.SQLite,
	q("SELECT shop_id, COUNT(*) FROM item GROUP BY shop_id ORDER BY 1"), nil,
	[]statement{q("UPDATE item SET price = price + 1")},
	[]statement{q("UPDATE item SET shop_id = 1 WHERE id = 1"), q("DELETE FROM item WHERE id = 1")},
}, {
	"a count under a match", sql.PostgreSQL,
	q(`SELECT count(*) FROM "posts" WHERE user_id = $1 AND "posts"."deleted_at" IS NULL`, 1), result("count", 3),
	[]statement{q("INSERT INTO posts (user_id) VALUES (2)"), q("UPDATE posts SET views = views + 1 WHERE id = 1")},
	[]statement{q("INSERT INTO posts (user_id) VALUES (1)"), q("UPDATE posts SET deleted_at = now() WHERE id = 1")},
}, {
	"an offset", sql.SQLite,
	q("SELECT * FROM item WHERE shop_id = 1 ORDER BY id LIMIT 1 OFFSET ?", 1), result("id shop_id price", 11, 1, 200),
	[]statement{q("INSERT INTO item VALUES (1, 2, 3)")},
	[]statement{q("DELETE FROM item WHERE id = 10")},
}, {
	"columns out of the catalog's order", sql.SQLite,
	q("SELECT * FROM item WHERE shop_id = 1"), result("price shop_id id", 100, 1, 10),
	[]statement{q("INSERT INTO item VALUES (1, 2, 3)")},
	[]statement{q("DELETE FROM item WHERE id = 10")},
}, {
	"GORM Preload and Save", sql.PostgreSQL,
	q(`SELECT * FROM "posts" WHERE "posts"."user_id" IN ($1,$2) AND "posts"."deleted_at" IS NULL`, uint(1), uint(2)),
	result(postColumns, 5, 1, 0, nil),
	[]statement{
		q(`UPDATE "posts" SET "user_id"=$1,"views"=$2,"deleted_at"=$3 WHERE "posts"."deleted_at" IS NULL AND "id" = $4`, 3, 0, nil, 6),
		q(`UPDATE "posts" SET "id"=$1,"user_id"=$2,"views"=$3,"deleted_at"=$4 WHERE "id" = $5`, 6, 3, 0, nil, 6),
		q(`INSERT INTO "posts" ("user_id","id") VALUES ($1,DEFAULT),($2,$3) ON CONFLICT DO NOTHING RETURNING "id"`, 3, 4, 9),
		q(`INSERT INTO "posts" ("id","user_id") VALUES (9,3) ON CONFLICT ("id") DO UPDATE SET "views"="excluded"."views"`),
	},
	[]statement{
		q(`UPDATE "posts" SET "user_id"=$1,"views"=$2,"deleted_at"=$3 WHERE "id" = $4`, 2, 0, nil, 6),
		q(`UPDATE "posts" SET "deleted_at"=NULL WHERE "id" = 6`),
	},
}, {
	"GORM First by email", sql.MySQL,
	q("SELECT * FROM `users` WHERE email = ? ORDER BY `users`.`id` LIMIT ?", "Ann@example.com", int64(1)),
	result("users.id users.email users.user", 1, []byte("ann@example.com"), 0),
	[]statement{
		q("INSERT INTO `users` (`email`) VALUES (?) ON DUPLICATE KEY UPDATE `id`=`id`", "bob@example.com"),
		q("UPDATE `users` SET `email`=? WHERE `id` = ?", "x", uint64(2)),
	},
	[]statement{q("UPDATE `users` SET `email`=? WHERE `id` = ?", "x", uint64(1))},
}, {
	"a unique string compared as a number", sql.MySQL,
	q("SELECT id FROM users WHERE email = 0"), result("id", 1),
	[]statement{q("DELETE FROM users WHERE id = 2")},
	[]statement{q("INSERT INTO users (email) VALUES ('x')")},
}, {
	"a keyword that looks like a column", sql.PostgreSQL,
	q("SELECT id FROM users WHERE user = '1'"), result("id"),
	[]statement{q("DELETE FROM users WHERE id = 2")},
	[]statement{q(`INSERT INTO users ("user") VALUES (2)`)},
}, {
	"GORM Joins", sql.PostgreSQL,
	q(`SELECT "posts"."id","User"."id" AS "User__id","User"."email" AS "User__email" FROM "posts" ` +
		`LEFT JOIN "users" "User" ON "posts"."user_id" = "User"."id" WHERE "posts"."views" > 5 ORDER BY "posts"."id" LIMIT 2`),
	result("id User__id User__email", 5, 1, "a", 6, 2, "b"),
	[]statement{q("INSERT INTO users (email) VALUES ('x')"), q("DELETE FROM users WHERE id = 3"), q("DELETE FROM posts WHERE id = 7")},
	[]statement{q("UPDATE users SET email = 'x' WHERE id = 2"), q("UPDATE posts SET views = 9 WHERE id = 4")},
}, {
	"bun with a join matched by key", sql.PostgreSQL,
	q(`SELECT "p"."id", "u"."id" AS "u__id" FROM "app"."posts" AS "p" JOIN "users" AS "u" ON ("u"."id" = "p"."user_id") WHERE ("p"."id" = 5) AND ("u"."user" > 0)`),
	result("id u__id", 5, 1),
	[]statement{
		q(`UPDATE "users" AS "u" SET "user" = 1 WHERE ("u"."id" = 2)`),
		q(`INSERT INTO "posts" AS "p" ("id", "user_id") VALUES (DEFAULT, 1) RETURNING "id"`),
		q(`INSERT INTO "users" DEFAULT VALUES`),
	},
	[]statement{q(`DELETE FROM "users" AS "u" WHERE ("u"."id" = 1)`)},
}, {
	"sqlc with a list and a subquery", sql.PostgreSQL,
	q("-- name: Any :one\nSELECT EXISTS(SELECT 1 FROM posts WHERE id = ANY($1::bigint[]))", []int64{1, 2}), result("exists", true),
	[]statement{q("DELETE FROM posts WHERE id = $1::bigint", 3)},
	[]statement{q("DELETE FROM posts WHERE id = $1", 2)},
}, {
	"a composite key", sql.SQLite,
	q("SELECT * FROM likes WHERE post_id = 1"), result("post_id user_id stars", 1, 1, 5),
	[]statement{
		q("DELETE FROM likes WHERE (post_id, user_id) IN ((2, 1), (3, 1))"),
		q("INSERT INTO likes VALUES (2, 1, 5)"),
		q("UPDATE likes SET stars = 1 WHERE user_id = 1 AND post_id = 2"),
	},
	[]statement{
		q("INSERT INTO likes VALUES (1, 2, 5)"),
		q(`INSERT INTO likes VALUES ("1", 2, 5)`),
		q("UPDATE likes SET stars = 1 WHERE user_id = 1"),
		q("UPDATE likes SET stars = 1 WHERE user_id = :a AND post_id = :b", 1, 2),
	},
}, {
	"a UUID key", sql.PostgreSQL,
	q("SELECT * FROM tokens WHERE id = $1", strings.ToUpper(uuidB)), result("id uses", uuidB, 1),
	[]statement{
		q("DELETE FROM tokens WHERE id = '" + uuidA + "'::uuid"),
		q("DELETE FROM tokens WHERE id = $1", bytesA),
		q("DELETE FROM tokens WHERE id = $1", new(uuid(bytesA))),
		q("DELETE FROM tokens WHERE id = ANY($1)", []uuid{bytesA}),
	},
	[]statement{
		q("DELETE FROM tokens WHERE id = $1", strings.ReplaceAll(uuidB, "-", "")),
		q("DELETE FROM tokens WHERE id = $1", "{"+uuidB+"}"),
		q("DELETE FROM tokens WHERE id = $1", swapped(bytesA)),
	},
}, {
	"a UUID key kept as text", sql.MySQL,
	q("SELECT * FROM tokens WHERE uses = 1"), result("id uses", []byte(uuidB), 1),
	[]statement{q("DELETE FROM tokens WHERE id = ?", uuidA)},
	[]statement{q("DELETE FROM tokens WHERE id = ?", strings.ToUpper(uuidB)), q("DELETE FROM tokens WHERE id = ?", uuidB+" ")},
}, {
	"a table without a key", sql.SQLite,
	q("SELECT a FROM loose"), nil,
	[]statement{q("DELETE FROM item")},
	[]statement{q("UPDATE loose SET b = 1")},
}}

func TestWritesSpareTheReadsThatTheyCannotChange(t *testing.T) {
	for _, c := range precisionCases {
		t.Run(c.name, func(t *testing.T) {
			s := blog(c.family)
			tags := s.readTags(c.read, c.result)
			for want, writes := range map[bool][]statement{false: c.kept, true: c.lost} {
				for _, write := range writes {
					carried := s.writeTags(write)
					if got := intersect(tags, carried); got != want || len(carried) == 0 {
						t.Errorf("%v invalidates: %t with %d tags, want %t", write, got, len(carried), want)
					}
				}
			}
		})
	}
}

func TestNamedArgumentsAreNotTrusted(t *testing.T) {
	s := blog(sql.SQLite)
	tags := s.plan("SELECT price FROM item WHERE id = ?").ReadTags([]driver.NamedValue{{Name: "id", Ordinal: 1, Value: int64(1)}}, nil)
	if !intersect(tags, s.writeTags(q("DELETE FROM item WHERE id = 2"))) {
		t.Error("the read was tagged by key")
	}
}

// series joins format, filled with each number from 1 to n.
func series(format string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(parts, ",")
}

func TestLargeStatementsWiden(t *testing.T) {
	s := blog(sql.PostgreSQL)
	for _, n := range []int{100, 300, 450, 511, 512, 513, 3000, 20_000} {
		rows := result("id")
		for i := range n {
			rows.Cells = append(rows.Cells, int64(i+1))
		}
		reads := [][]invalidate.Tag{
			s.readTags(q("SELECT price FROM item WHERE id IN ("+series("%d", n)+")"), nil),
			s.readTags(q("SELECT price FROM item WHERE shop_id = ANY($1)", append(make([]int, n), n)), nil),
			s.readTags(q("SELECT id FROM item WHERE price > 0"), rows),
			s.readTags(q("SELECT 1 FROM item a, item b WHERE a.price = b.price AND a.id IN ("+series("%d", n)+") AND b.id IN ("+series("-%d", n)+")"), nil),
		}
		for _, write := range []string{
			"INSERT INTO item VALUES " + series("(%[1]d, %[1]d, %[1]d)", n),
			"UPDATE item SET price = 1 WHERE id IN (" + series("%d", n) + ")",
			"DELETE FROM item WHERE id IN (" + series("%d", n) + ")",
		} {
			carried := s.writeTags(q(write))
			for i, tags := range reads {
				if len(tags) > invalidate.MaxTags || len(carried) > invalidate.MaxTags || !intersect(tags, carried) {
					t.Errorf("%.6s of %d rows has %d tags, and read %d has %d", write, n, len(carried), i, len(tags))
				}
			}
		}
	}

	found := s.readTags(q("SELECT price FROM item WHERE id = 9999"), result("price", 1))
	if intersect(found, s.writeTags(q("INSERT INTO item VALUES "+series("(%[1]d, %[1]d, %[1]d)", 600)))) {
		t.Error("a large INSERT invalidates a row found by key")
	}
}

func TestHugeInsertIsGivenUpWithoutMemory(t *testing.T) {
	s := blog(sql.MySQL)
	rows := 2 << 20
	if testing.Short() {
		rows = 1 << 15
	}
	text := "INSERT INTO item VALUES " + strings.Repeat("(1,2,3),", rows) + "(1,2,3)"
	var p *deps.Plan
	allocations := testing.AllocsPerRun(1, func() { p = s.plan(text) })
	if tags := p.AppendWriteTags(nil, nil); len(tags) != 1 || tags[0] != p.Writes[0] {
		t.Errorf("it has the tags %v", tags)
	}
	// That leaves room for a parser that is new, as the race detector makes the pool drop some.
	if allocations > 60 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzAnyTextGetsBoundedTags(f *testing.F) {
	for _, c := range precisionCases {
		for _, s := range append(c.lost, c.read, c.kept[0]) {
			f.Add(s.text, uint8(c.family), uint8(len(s.args)))
		}
	}
	f.Fuzz(func(t *testing.T, text string, family, arguments uint8) {
		s := blog(sql.Family((family+2)%3 + 1))
		st := q(text, make([]any, arguments%8)...)
		for i := range st.args {
			st.args[i] = i
		}
		read := s.readTags(st, result("id shop_id price", 1, 2, nil))
		p := s.plan(text)
		written := deps.MutationTags(p, st.named(), 8)
		if p.Extent == invalidate.Tagged && len(written) == 0 {
			t.Error("a write without tags")
		}
		if len(written) > 8 || len(read) > invalidate.MaxTags {
			t.Errorf("%d and %d tags", len(read), len(written))
		}
	})
}

func BenchmarkTags(b *testing.B) {
	s := blog(sql.PostgreSQL)
	query := q(`SELECT * FROM "posts" WHERE "posts"."id" = $1 AND "posts"."deleted_at" IS NULL ORDER BY "posts"."id" LIMIT $2`, 5, 1)
	update := q(`UPDATE "posts" SET "user_id"=$1,"views"=$2,"deleted_at"=$3 WHERE "posts"."deleted_at" IS NULL AND "id" = $4`, 3, 0, nil, 6)
	rows := result(postColumns, 5, 1, 0, nil)
	queryText, updateText := sql.Analyze(query.text, s.syntax), sql.Analyze(update.text, s.syntax)
	queryArgs, updateArgs := query.named(), update.named()
	read, write := s.planOf(queryText), s.planOf(updateText)
	tags := make([]invalidate.Tag, 0, invalidate.MaxTags)
	for name, run := range map[string]func(){
		"read":       func() { read.ReadTags(queryArgs, rows) },
		"write":      func() { write.AppendWriteTags(tags, updateArgs) },
		"plan read":  func() { s.planOf(queryText).ReadTags(queryArgs, rows) },
		"plan write": func() { s.planOf(updateText) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
