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
	"github.com/cachedsql/cachedsql/internal/engine"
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
	defer cn.Close()
	converted, err := cn.convert(args)
	if err != nil {
		return nil, err
	}
	found, err := cn.engine.Explain(ctx, engine.Request{Text: query, Args: converted})
	if err != nil {
		return nil, err
	}

	x := &Explanation{Shape: found.Shape, Cached: found.Reason == bypass.None, Reason: string(found.Reason), Advice: found.Warnings}
	if x.Cached {
		x.explainCached(found)
	} else {
		x.explainUncached(found)
	}
	return x, nil
}

func (x *Explanation) explainCached(found *engine.Explanation) {
	x.TTL = found.TTL
	x.DependsOn = x.describeTags(found)
	if found.Usage.Oversized() {
		x.Advice = append(x.Advice, "Its last result was too large to store. Ask for fewer rows, or raise cache_max_result.")
	}
	if found.Usage.Selective() {
		x.Advice = append(x.Advice, bypass.RarelyRepeated.Explain().String())
	}
}

func (x *Explanation) explainUncached(found *engine.Explanation) {
	if found.IsWrite {
		x.Why = "It changes rows."
	} else {
		explanation := found.Reason.Explain()
		x.Why = explanation.Why
		x.Advice = append(x.Advice, explanation.Advice)
	}
	switch found.Extent {
	case invalidate.Tagged:
		x.Invalidates = x.describeTags(found)
	case invalidate.AllRows:
		x.Invalidates = []Tag{{Grain: "database", Change: "any row of any table may change"}}
		if len(x.Advice) == 0 {
			x.Advice = []string{"It names a table that the catalog lacks, or reaches a trigger, routine or foreign table " +
				"whose effects cannot be followed. Check the names, and that the account can read that code."}
		}
	case invalidate.Schema:
		x.Invalidates = []Tag{{Grain: "database", Change: "any row of any table may change, and so may the schema"}}
	}
}

// describeTags returns the statement's tags, and adds the advice on making them narrower.
func (x *Explanation) describeTags(found *engine.Explanation) []Tag {
	if found.LacksArgs {
		x.Advice = append(x.Advice, "Give an argument for each placeholder. Without them, these tags may be wider than the real ones.")
	} else {
		x.Advice = append(x.Advice, found.Tags.Advice...)
	}
	tags := make([]Tag, len(found.Tags.Labels))
	for i, label := range found.Tags.Labels {
		tags[i] = Tag{qualified(label.Table), string(label.Grain), label.Change}
	}
	return tags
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
