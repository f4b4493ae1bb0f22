// Package dsn takes the cache's parameters out of a data source name, and checks that none is left in it.
//
// Each driver package knows the layout of its inner driver's DSN. It cuts the DSN into parts, gives the query to
// [QuerySyntax.Split], and gives every other part that the inner driver will see to one of the Check functions.
//
// No error from this package quotes the DSN, because a typing mistake can put a password anywhere in it.
package dsn

import (
	"errors"
	"fmt"
	"strings"
)

// Names lists the cache's parameters. The root package gives each its meaning.
var Names = []string{
	"cache_allow", "cache_deny", "cache_max_result", "cache_memory", "cache_mode", "cache_no_hidden_triggers",
	"cache_no_polling", "cache_prefix", redisParam, "cache_ttl", "cache_verify",
}

const redisParam = "cache_redis"

// CacheName returns a parameter's name in lower case, and reports whether it has the cache's prefix. Such a name
// may still be unknown. It is taken out all the same, so that a misspelling gets a clear error.
func CacheName(name string) (string, bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	return name, strings.HasPrefix(name, "cache_")
}

// ErrInvalid matches every error from [Errorf].
var ErrInvalid = errors.New("cachedsql: invalid DSN")

// Errorf returns an error that wraps [ErrInvalid]. The arguments must not include any text of the DSN that could
// be a password.
func Errorf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
