package cachedsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

// An Explanation says what the cache does with a statement on a new connection, outside any transaction.
type Explanation struct {
	// Shape is the statement's text without its values, as in [StatementStats].
	Shape string
	// Cached says whether its result is stored, and TTL for how long at most.
	Cached bool
	TTL    time.Duration
	// Reason says why not in the fixed words of [Event], and Why in plain ones.
	Reason, Why string
	// DependsOn has the changes that invalidate its result, and Invalidates those that it announces as a write.
	DependsOn, Invalidates []Tag
	// Advice says what would make it cacheable, or its tags narrower.
	Advice []string
}

// A Tag is a kind of change. A write invalidates the results that share a tag with it.
type Tag struct {
	// Table is "schema.name", or empty if the change is not to one table.
	Table string
	// Grain is "row", "value", "column", "table", "database" or "clock".
	Grain string
	// Change describes it, with the values that the statement gives.
	Change string
}

// Explain says whether a statement would be cached and why, under the context's hints and with the given
// arguments. It reads the catalog, but neither runs the statement nor looks for its result.
func (c *Cache) Explain(ctx context.Context, query string, args ...any) (*Explanation, error) {
	cn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = cn.Close() }() // It has run none of the user's statements.
	switch s := cn.live.Session(); {
	case s == nil:
		return nil, errors.New("cachedsql: cannot explain, because the session could not be read")
	case s.Private:
		return nil, errors.New("cachedsql: cannot explain, because each connection has a database of its own; use WithObserver")
	}

	q := standIn(query).start(ctx)
	if q.Args, err = cn.convert(args); err != nil {
		return nil, err
	}
	if err := cn.live.UnderstandQuery(ctx, &q.Call, true); err != nil {
		return nil, err
	}
	x := &Explanation{Shape: q.Statement.Shape, Reason: cn.admit(ctx, q)}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	change, env := cn.live.Change(ctx, &q.Call), &cn.live.Session().Env
	describe := func(d plan.Description) []Tag {
		if len(args) == 0 && hasPlaceholder(q.Statement.Statement) {
			d.Advice = []string{"Give an argument for each placeholder. Without them, these tags may be wider than the real ones."}
		}
		return x.take(d)
	}
	x.Advice = q.Plan.Warnings()

	if x.Cached = x.Reason == ""; x.Cached {
		x.TTL, x.DependsOn = q.search.TTL, describe(q.Plan.DescribeRead(q.Args, env))
		x.adviseFromExperience(q.search.Shape)
		return x, nil
	}
	text := bypass.Reason(x.Reason).Explain()
	if q.Statement.Kind == sqltext.Write {
		text = bypass.Explanation{Why: "It changes rows."}
	}
	if x.Why = text.Why; text.Advice != "" {
		x.Advice = append(x.Advice, text.Advice)
	}
	switch change.Reach {
	case invalidate.Nothing:
	case invalidate.Tagged:
		x.Invalidates = describe(q.Plan.DescribeWrite(change.Tags, q.Args, env))
	case invalidate.AllRows:
		x.Invalidates = []Tag{{Grain: "database", Change: "any row of any table may change"}}
		if len(x.Advice) == 0 {
			x.Advice = []string{"It names a table that the catalog lacks, or reaches a trigger, routine or foreign table " +
				"whose effects cannot be followed. Check the names, and that the account can read that code."}
		}
	case invalidate.Schema:
		x.Invalidates = []Tag{{Grain: "database", Change: "any row of any table may change, and so may the schema"}}
	}
	return x, nil
}

func hasPlaceholder(st *sqltext.Statement) bool {
	for lexer := sqltext.NewLexer(st.Text, st.Syntax); ; {
		if kind := lexer.Next().Kind; kind == sqltext.Param || kind == sqltext.End {
			return kind == sqltext.Param
		}
	}
}

// convert does to arguments what database/sql does before it calls a driver.
func (c *conn) convert(args []any) ([]driver.NamedValue, error) {
	var converted []driver.NamedValue
	for i, arg := range args {
		v := driver.NamedValue{Ordinal: len(converted) + 1, Value: arg}
		if named, ok := arg.(sql.NamedArg); ok {
			v.Name, v.Value = named.Name, named.Value
		}
		err := c.CheckNamedValue(&v)
		if errors.Is(err, driver.ErrSkip) {
			v.Value, err = driver.DefaultParameterConverter.ConvertValue(v.Value)
		}
		if err == nil {
			converted = append(converted, v)
		} else if !errors.Is(err, driver.ErrRemoveArgument) {
			return nil, fmt.Errorf("cachedsql: argument %d: %w", i+1, err)
		}
	}
	return converted, nil
}

// take keeps a description's advice and returns its tags.
func (x *Explanation) take(d plan.Description) []Tag {
	x.Advice = append(x.Advice, d.Advice...)
	tags := make([]Tag, len(d.Labels))
	for i, label := range d.Labels {
		tags[i] = Tag{qualified(label.Table), string(label.Grain), label.Change}
	}
	return tags
}

func (x *Explanation) adviseFromExperience(s *usage.Shape) {
	if !s.Storable() {
		x.Advice = append(x.Advice, "Its last result was too large to store. Ask for fewer rows, or raise cache_max_result.")
	}
	if s.Thrifty() {
		text := bypass.Reason("rarely repeated").Explain()
		x.Advice = append(x.Advice, text.Why+" "+text.Advice)
	}
}

// String lays the explanation out for a terminal.
func (x *Explanation) String() string {
	var b strings.Builder
	if x.Cached {
		fmt.Fprintf(&b, "Cached, for at most %v.\n", x.TTL)
	} else {
		fmt.Fprintf(&b, "Not cached (%s). %s\n", x.Reason, x.Why)
	}
	list := func(heading string, tags []Tag) {
		for i, tag := range tags {
			if i == 0 {
				fmt.Fprintf(&b, "\n%s\n", heading)
			}
			fmt.Fprintf(&b, "  %-8s %s\n", tag.Grain, strings.TrimPrefix(tag.Table+": ", ": ")+tag.Change)
		}
	}
	list("Invalidated when:", x.DependsOn)
	list("Invalidates the results that depend on:", x.Invalidates)
	if len(x.Advice) > 0 {
		fmt.Fprintf(&b, "\nAdvice:\n  %s\n", strings.Join(x.Advice, "\n  "))
	}
	return b.String()
}
