package deps_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

func hexTags(tags []invalidate.Tag) string {
	return strings.Trim(fmt.Sprintf("%016x", slices.Sorted(slices.Values(tags))), "[]")
}

// Processes of different releases share a log, and see each other's writes only if they make the same tags. The
// file has those of format version 1. Add to it freely, but a line that has to change may mean a new version.
func TestTagsAreThoseOfTheLogsFormat(t *testing.T) {
	data, err := os.ReadFile("testdata/tags.txt")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, c := range precisionCases {
		s := blog(c.family)
		got[c.name+", read"] = hexTags(s.readTags(c.read, c.result))
		for i, write := range slices.Concat(c.kept, c.lost) {
			got[fmt.Sprintf("%s, write %d", c.name, i+1)] = hexTags(s.writeTags(write))
		}
	}
	for line := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n") {
		name, want, _ := strings.Cut(line, ": ")
		check(t, name, got[name], want)
	}
}

func TestAMutationMadeByHandHasTheTagsOfItsStatement(t *testing.T) {
	s := blog(sql.PostgreSQL)
	item := nameOf("item")
	n := func(i int64) sql.Value { return sql.Value{Kind: sql.IntegerValue, Int: i} }
	key := []sql.Match{{Column: "id", Values: []sql.Value{n(7)}}}
	price := []sql.Assignment{{Column: "price", Value: n(3)}}
	for text, m := range map[string]*sql.Mutation{
		"INSERT INTO item VALUES (7, 1, 3)":        {Table: item, Ops: sql.Insert, Rows: [][]sql.Value{{n(7), n(1), n(3)}}},
		"INSERT INTO item (price) VALUES (3)":      {Table: item, Ops: sql.Insert, Columns: []string{"price"}, Rows: [][]sql.Value{{n(3)}}},
		"INSERT INTO item DEFAULT VALUES":          {Table: item, Ops: sql.Insert},
		"UPDATE item SET price = 3 WHERE id = 7":   {Table: item, Ops: sql.Update, Before: key, Set: price},
		"UPDATE item SET price = 3":                {Table: item, Ops: sql.Update, Set: price},
		"DELETE FROM item WHERE id = 7":            {Table: item, Ops: sql.Delete, Before: key},
		"DELETE FROM item":                         {Table: item, Ops: sql.Delete},
		"TRUNCATE item":                            {Table: item, Ops: sql.Truncate, Before: key},
		"UPDATE item SET id = id + 1 WHERE id = 7": {Table: item, Ops: sql.Update, Before: key},
		"UPDATE item SET missing = 1 WHERE id = 7": {Table: item, Ops: sql.Update, Before: key, Set: []sql.Assignment{{Column: "missing"}}},
	} {
		tags := s.planOf(m.Statement(s.syntax)).AppendWriteTags(nil, nil)
		check(t, text, hexTags(tags), hexTags(s.writeTags(q(text))))
		check(t, text+" has tags", len(tags) > 0, true)
	}
}
