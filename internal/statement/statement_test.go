package statement

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/usage"
)

func TestKeptStatementsAndShapesAreBounded(t *testing.T) {
	c := NewCache(Config{Shapes: new(usage.Shapes)})
	defer c.Close()
	s := &backend.Session{Session: &dialect.Session{Syntax: sqltext.Syntax{Family: sqltext.SQLite}}}
	padding := strings.Repeat(" ", 2000)
	for i := range 10_000 {
		c.Get(s, fmt.Sprint("SELECT c", i, " FROM item", padding))
	}
	if held, shapes := c.kept.Bytes(), len(c.Shapes.List()); held > keptBytes*5/4 || shapes > usage.MostShapes+1 {
		t.Errorf("%d bytes of statements, %d shapes", held, shapes)
	}
}
