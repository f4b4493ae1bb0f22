package cachedpgx

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

const (
	paramPrefix = "cache_"
	// handlePrefix starts the names that stdlib.RegisterConnConfig gives out.
	handlePrefix = "registeredConnConfig"
	space        = " \t\n\r\v\f"
)

var (
	// urlHead matches up to the query. As in pgx, an @ before the first / ends the credentials, even after a ?.
	urlHead = regexp.MustCompile(`^(?:postgres(?:ql)?://(?:[^@/]*@)?[^?]*|` + handlePrefix + `\d+)`)
	// keywordPair captures a name and either a quoted or a bare value.
	keywordPair = regexp.MustCompile(`(?s)^[\s\v]*([^=\s\v]+)[\s\v]*=[\s\v]*` +
		`(?:'((?:[^'\\]|\\.)*)'|((?:[^'\\\s\v]|\\.?)(?:[^\\\s\v]|\\.?)*)|$)[\s\v]*`)
	keywordEscape = regexp.MustCompile(`(?s)\\(.?)`)
)

func (postgres) SplitDSN(dsn string) (string, []dialect.Param, error) {
	head := urlHead.FindString(dsn)
	tail := dsn[len(head):]
	switch {
	case head == "":
		return splitKeywords(dsn)
	case tail == "":
		return dsn, nil, nil
	case tail[0] == '?':
		query, params, err := splitQuery(tail[1:])
		if len(params) == 0 && err == nil {
			return dsn, nil, nil
		}
		if query != "" {
			head += "?" + query
		}
		return head, params, err
	}
	rest, params, err := splitKeywords(tail) // after a handle
	if len(params) > 0 && strings.Trim(rest, space) == "" {
		rest = ""
	}
	return head + rest, params, err
}

func splitKeywords(dsn string) (string, []dialect.Param, error) {
	var kept strings.Builder
	var params []dialect.Param
	for dsn != "" {
		pair := keywordPair.FindStringSubmatch(dsn)
		if pair == nil {
			// pgx would quote the rest in its error, and knows nothing of a password in cache_redis.
			if strings.Contains(dsn, paramPrefix) {
				return "", nil, errors.New("the DSN is neither a postgres:// URL nor a list of keyword=value with its quotes closed")
			}
			break
		}
		dsn = dsn[len(pair[0]):]
		if name := pair[1]; strings.HasPrefix(name, paramPrefix) {
			params = append(params, dialect.Param{Name: name, Value: keywordEscape.ReplaceAllString(pair[2]+pair[3], "$1")})
		} else if strings.Contains(name, "?"+paramPrefix) {
			return "", nil, errors.New("the DSN has URL parameters but does not start with postgres://")
		} else {
			kept.WriteString(pair[0])
		}
	}
	return kept.String() + dsn, params, nil
}

func splitQuery(query string) (string, []dialect.Param, error) {
	var kept []string
	var params []dialect.Param
	for pairs := strings.Split(query, "&"); len(pairs) > 0; {
		pair := pairs[0]
		pairs = pairs[1:]
		rawName, value, _ := strings.Cut(pair, "=")
		name, err := url.PathUnescape(strings.Trim(rawName, " "))
		if err != nil || !strings.HasPrefix(name, paramPrefix) {
			kept = append(kept, pair)
			continue
		}
		if name == "cache_redis" && strings.Contains(value, "://") {
			// The URL is as its author wrote it, so any escapes in it are its own.
			if value, pairs, err = joinRedisURL(value, pairs); err != nil {
				return "", nil, err
			}
		} else if value, err = url.PathUnescape(value); err != nil {
			return "", nil, fmt.Errorf("%s has a %% that two hexadecimal digits do not follow", name)
		}
		params = append(params, dialect.Param{Name: name, Value: value})
	}
	return strings.Join(kept, "&"), params, nil
}

// redisOption matches the parameters of go-redis's URLs. None is a parameter of pgx or a setting of the server.
var redisOption = regexp.MustCompile(`^(?:addr|db|protocol|username|skip_verify|(?:client|master)_name|` +
	`(?:dial|idle)_timeout|(?:dis|en)able_identity|identity_suffix|(?:min|max)_(?:retry_backoff|idle_conns)|` +
	`max_(?:retries|redirects|active_conns|concurrent_dials|conn_age)|` +
	`(?:read|write|pool|pipeline|conn_max|route|replica|sentinel|failing|use|dialer|context|auth|tls)_\w+)=`)

// joinRedisURL gives an unescaped Redis URL those of the following pairs that can only be its own.
func joinRedisURL(start string, pairs []string) (string, []string, error) {
	parts := []string{start}
	hasQuery := strings.Contains(start, "?")
	for ; len(pairs) > 0; pairs = pairs[1:] {
		next := pairs[0]
		if hasQuery && strings.HasPrefix(next, "password=") {
			return "", nil, errors.New("password follows a cache_redis URL with parameters and could belong to either server: escape the URL")
		}
		name, _, isPair := strings.Cut(next, "=")
		inCredentials := next != "" && !isPair || strings.Contains(name, "@")
		if !inCredentials && (!hasQuery || !redisOption.MatchString(next)) {
			break
		}
		parts = append(parts, next)
		hasQuery = hasQuery || strings.Contains(next, "?")
	}
	return strings.Join(parts, "&"), pairs, nil
}
