package cachedsql

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/dsn"
	"github.com/cachedsql/cachedsql/internal/redisclient"
)

// ErrInvalidDSN is wrapped by the error for a DSN in which a cache_ parameter is unknown, misplaced or cannot be read.
var ErrInvalidDSN = dsn.ErrInvalid

// A parameter sets one option from a DSN.
type parameter struct {
	// form describes the values that the parameter takes, for an error message.
	form string
	// set reports whether the value had that form. [Options.complete] then makes the checks that fields need too.
	set func(o *Options, value string) bool
}

const (
	sizeForm = "a size such as 65536, 512KiB or 64MiB"
	listForm = "table names with commas between them"
	boolForm = "true or false"
)

// parameters has an element for each of [dsn.Names].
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
		ttl, err := time.ParseDuration(strings.ToLower(v))
		o.TTL = ttl
		return err == nil && ttl > 0
	}},
	"cache_mode": {"auto, hinted, off or shadow", func(o *Options, v string) bool {
		o.Mode = Mode(strings.ToLower(v))
		return v != ""
	}},
	"cache_verify": {"a share from 0 to 1, such as 0.01", func(o *Options, v string) bool {
		share, err := strconv.ParseFloat(v, 64)
		o.Verify = share
		return err == nil
	}},
	"cache_max_result": {sizeForm, func(o *Options, v string) bool {
		ok := setSize(&o.MaxResultBytes, v)
		return ok && o.MaxResultBytes > 0
	}},
	"cache_memory":             {sizeForm + ", or 0", func(o *Options, v string) bool { return setSize(&o.MemoryBytes, v) }},
	"cache_allow":              {listForm, func(o *Options, v string) bool { return setList(&o.Allow, v) }},
	"cache_deny":               {listForm, func(o *Options, v string) bool { return setList(&o.Deny, v) }},
	"cache_no_polling":         {boolForm, func(o *Options, v string) bool { return setBool(&o.NoPolling, v) }},
	"cache_no_hidden_triggers": {boolForm, func(o *Options, v string) bool { return setBool(&o.NoHiddenTriggers, v) }},
}

// apply sets options from a DSN's parameters, in order. Its errors never show a value, because a mistyped DSN can
// put a password anywhere.
func (o *Options) apply(params []dialect.Param) error {
	for _, param := range params {
		p, known := parameters[param.Name]
		if !known {
			return dsn.Errorf("unknown DSN parameter %s; the parameters are %s", printableName(param.Name), strings.Join(dsn.Names, ", "))
		}
		ok := p.set(o, param.Value)
		if !ok {
			return dsn.Errorf("%s must be %s", param.Name, p.form)
		}
	}
	return nil
}

// printableName cuts a name short where it stops looking like one. If the equals sign is missing, the rest is a value.
func printableName(name string) string {
	end := strings.IndexFunc(name, func(r rune) bool {
		return r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	if end < 0 {
		return name
	}
	return name[:end] + "..."
}

func setBool(field *bool, value string) bool {
	parsed, err := strconv.ParseBool(strings.ToLower(value))
	*field = parsed
	return err == nil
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
