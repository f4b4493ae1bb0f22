package cachedsql

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/redisclient"
)

// A parameter sets one option from a DSN, and reports whether the value had the form that it describes.
type parameter struct {
	form string
	set  func(o *Options, value string) bool
}

const (
	sizeForm = "a size such as 65536, 512KiB or 64MiB"
	listForm = "table names with commas between them"
)

var parameters = map[string]parameter{
	"cache_redis": {redisclient.Form, func(o *Options, v string) bool {
		o.RedisURL = v
		return v != ""
	}},
	"cache_prefix": {"text without braces", func(o *Options, v string) bool {
		o.Prefix = v
		return v != ""
	}},
	"cache_ttl": {"a positive duration such as 30s or 5m", func(o *Options, v string) bool {
		ttl, err := time.ParseDuration(v)
		o.TTL = ttl
		return err == nil && ttl > 0
	}},
	"cache_mode": {"auto, hinted, off or shadow", func(o *Options, v string) bool {
		o.Mode = Mode(v)
		return v != ""
	}},
	"cache_verify": {"a share from 0 to 1, such as 0.01", func(o *Options, v string) bool {
		share, err := strconv.ParseFloat(v, 64)
		o.Verify = share
		return err == nil
	}},
	"cache_allow": {listForm, func(o *Options, v string) bool { return setList(&o.Allow, v) }},
	"cache_deny":  {listForm, func(o *Options, v string) bool { return setList(&o.Deny, v) }},
	"cache_max_result": {sizeForm, func(o *Options, v string) bool {
		return setSize(&o.MaxResultBytes, v) && o.MaxResultBytes > 0
	}},
	"cache_memory": {sizeForm + ", or 0", func(o *Options, v string) bool { return setSize(&o.MemoryBytes, v) }},
	"cache_no_polling": {"true or false", func(o *Options, v string) bool {
		set, err := strconv.ParseBool(v)
		o.NoPolling = set
		return err == nil
	}},
	"cache_no_hidden_triggers": {"true or false", func(o *Options, v string) bool {
		set, err := strconv.ParseBool(v)
		o.NoHiddenTriggers = set
		return err == nil
	}},
}

// apply never shows a value: a mistyped DSN can put a password anywhere.
func (o *Options) apply(params []dialect.Param) error {
	for _, param := range params {
		p, known := parameters[param.Name]
		if !known {
			name := param.Name
			if end := strings.IndexFunc(name, notInName); end >= 0 {
				name = name[:end] + "..."
			}
			return fmt.Errorf("cachedsql: unknown DSN parameter %s; the parameters are %s",
				name, strings.Join(slices.Sorted(maps.Keys(parameters)), ", "))
		}
		if !p.set(o, param.Value) {
			return fmt.Errorf("cachedsql: %s must be %s", param.Name, p.form)
		}
	}
	return nil
}

func notInName(r rune) bool {
	return r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func setList(list *[]string, value string) bool {
	*list = nil
	for name := range strings.SplitSeq(value, ",") {
		*list = append(*list, strings.TrimSpace(name))
	}
	return !slices.Contains(*list, "")
}

// setSize stores zero as -1, because an option of zero means the default.
func setSize(size *int64, value string) bool {
	n, err := humanize.ParseBytes(value)
	*size = cmp.Or(int64(n), -1)
	return err == nil && n <= math.MaxInt64
}
