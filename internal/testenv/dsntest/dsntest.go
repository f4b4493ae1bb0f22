// Package dsntest types DSNs as people do, rightly and wrongly, and checks how a driver splits them.
package dsntest

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/dsn"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// Split takes the cache's parameters out of a DSN.
type Split func(text string) (inner string, params []dialect.Param, err error)

// Form is one way of writing a driver's DSN.
type Form struct {
	Heads    []string // DSNs to which parameters can be added
	Inner    []string // parameters of the inner driver, each as name=value
	Keywords bool     // whether spaces separate the parameters, in place of ? and &
}

// secret is in every Redis password that this package makes up.
const secret = "hunter2"

var values = map[string][]string{
	"cache_ttl":        {"5m"},
	"cache_mode":       {"Hinted"},
	"cache_prefix":     {"shop", "shop:eu"},
	"cache_deny":       {"job,app.session"},
	"cache_no_polling": {"true"},
	"cache_redis": {
		"redis://cache",
		"redis://cache:6379/0",
		"redis://default:hunter2@cache:6379",
		"rediss://:hunter2@cache/1?protocol=2&pool_size=3",
		"redis://:a&hunter2=b@cache",
		"redis://:12&hunter2@cache/0",
		"redis://:a@b&hunter2@cache/0",
		"redis://:hunter2%2F%3F@cache",
		"redis+cluster://:hunter2@a:1?addr=b:2&addr=c:3",
		"unix://:hunter2@/run/redis.sock",
	},
}

// wrongSeparators are what people write before a parameter by mistake. Some are right in some places.
var wrongSeparators = []string{"?", "&", " ", ";", "; ", ",", "#", "&amp;", "%26", "%3F", ""}

// typed is a DSN cut into its parameters, with what splitting it should give.
type typed struct {
	head       string
	pairs      []string
	separators []string // the one before each pair
	ours       []int    // which of the pairs are the cache's
	inner      string
	params     []dialect.Param
}

func (d typed) String() string {
	text := d.head
	for i, pair := range d.pairs {
		text += d.separators[i] + pair
	}
	return text
}

// separator returns what belongs before a parameter that follows n others.
func (f Form) separator(n int) string {
	switch {
	case f.Keywords:
		return " "
	case n == 0:
		return "?"
	}
	return "&"
}

func (f Form) draw(t *rapid.T) typed {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	d := typed{head: pick("head", f.Heads...)}
	d.inner = d.head
	names := []string{"cache_redis", "cache_ttl", "cache_mode", "cache_prefix", "cache_deny", "cache_no_polling"}
	names = rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 3, rapid.ID).Draw(t, "names")
	innerCount := rapid.IntRange(0, len(f.Inner)).Draw(t, "inner parameters")
	for i, item := range rapid.Permutation(slices.Concat(names, f.Inner[:innerCount])).Draw(t, "order") {
		d.separators = append(d.separators, f.separator(i))
		if values[item] == nil {
			d.inner += f.separator(i-len(d.ours)) + item
			d.pairs = append(d.pairs, item)
			continue
		}
		value := pick("value", values[item]...)
		d.params = append(d.params, dialect.Param{Name: item, Value: value})
		d.ours = append(d.ours, i)
		quoted := url.QueryEscape(value)
		if f.Keywords {
			quoted = "'" + value + "'"
		}
		d.pairs = append(d.pairs, pick("name", item, strings.ToUpper(item), "C"+item[1:])+
			pick("equals", "=", " = ")+pick("spelling", value, quoted)+pick("end", "", " ", "\r\n"))
	}
	return d
}

// Run checks that DSNs in the form are split rightly, and that one wrong separator gets them refused.
func Run(t *testing.T, split Split, form Form) {
	testenv.SeedRapid(t)
	testenv.DefaultFlag(t, "rapid.checks", "1000")
	check := func(t *rapid.T, d typed, mayRefuse bool) {
		inner, params, err := split(d.String())
		if err != nil && mayRefuse {
			if !errors.Is(err, dsn.ErrInvalid) || strings.Contains(err.Error(), secret) {
				t.Fatalf("%q: got the error %v", d, err)
			}
			return
		}
		sameInner := slices.Equal(strings.Fields(inner), strings.Fields(d.inner))
		if err != nil || !sameInner || !slices.Equal(params, d.params) {
			t.Fatalf("%q: got %q, %q, %v; want %q, %q", d, inner, params, err, d.inner, d.params)
		}
	}
	t.Run("typed rightly", rapid.MakeCheck(func(t *rapid.T) { check(t, form.draw(t), false) }))
	t.Run("one wrong separator", rapid.MakeCheck(func(t *rapid.T) {
		d := form.draw(t)
		i := rapid.SampledFrom(d.ours).Draw(t, "place")
		d.separators[i] = rapid.SampledFrom(wrongSeparators).Draw(t, "separator")
		afterQuote := strings.Contains(strings.ToLower(d.String()), "'cache_")
		afterSpace := d.separators[i] == "; "
		if form.Keywords && (afterQuote || afterSpace) {
			t.Skip("a space or a closing quote does separate keywords")
		}
		// The DSN may be refused. If it is not, nothing in it may be misread.
		check(t, d, true)
	}))
}

// Refuses checks that each DSN is refused by an error that has the given text, and not the password hunter2.
func Refuses(t *testing.T, split Split, causes map[string]string) {
	t.Helper()
	for text, cause := range causes {
		_, _, err := split(text)
		if !errors.Is(err, dsn.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v, want an error with %q", text, err, cause)
		}
	}
}

// LeavesAlone checks that each DSN reaches the inner driver just as it was written.
func LeavesAlone(t *testing.T, split Split, texts ...string) {
	t.Helper()
	for _, text := range texts {
		inner, params, err := split(text)
		if err != nil || inner != text || len(params) > 0 {
			t.Errorf("%s: got %q, %q, %v", text, inner, params, err)
		}
	}
}
