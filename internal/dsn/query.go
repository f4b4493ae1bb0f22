package dsn

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// QuerySyntax says how an inner driver reads the parameters that follow the question mark.
type QuerySyntax struct {
	// Unescape decodes a value.
	Unescape func(string) (string, error)
	// Reserved lists the names that are the inner driver's, although they look like ours or like go-redis's.
	Reserved []string
	// Passwords and FileNames list the parameters whose values are of those kinds.
	Passwords, FileNames []string
}

// Split takes our parameters out of a query, which is empty or starts with its question mark. It returns the rest as
// it was written, without the question mark if nothing else is left.
func (s QuerySyntax) Split(query string) (rest string, params []dialect.Param, err error) {
	var kept []string
	pairs := strings.Split(strings.TrimPrefix(query, "?"), "&")
	for len(pairs) > 0 {
		pair := pairs[0]
		pairs = pairs[1:]
		name, value, isOurs := cutPair(pair)
		if !isOurs || slices.Contains(s.Reserved, name) {
			if err := s.checkInnerPair(name, pair); err != nil {
				return "", nil, err
			}
			kept = append(kept, pair)
			continue
		}
		value, pairs, err = s.readValue(name, value, pairs)
		if err != nil {
			return "", nil, err
		}
		params = append(params, dialect.Param{Name: name, Value: value})
	}
	if len(params) == 0 {
		return query, nil, nil
	}
	rest = strings.Join(kept, "&")
	if strings.Trim(rest, "& \t\r\n") == "" {
		return "", params, nil
	}
	return "?" + rest, params, nil
}

// cutPair returns the name as [CacheName] does, and the value as it was written.
func cutPair(pair string) (name, value string, isOurs bool) {
	name, value, _ = strings.Cut(pair, "=")
	if unescaped, err := url.PathUnescape(name); err == nil {
		name = unescaped
	}
	name, isOurs = CacheName(name)
	return name, value, isOurs
}

// checkInnerPair checks a parameter that is left for the inner driver.
func (s QuerySyntax) checkInnerPair(name, pair string) error {
	const escapeAdvice = QueryAdvice + ", or percent-escape the value if it is meant"
	_, value, _ := strings.Cut(pair, "=")
	switch {
	case slices.Contains(s.Passwords, name):
		return Part{"a password", escapeAdvice}.CheckPassword(value)
	case slices.Contains(s.FileNames, name):
		return Part{"a file name", escapeAdvice}.CheckFileName(value)
	}
	return Part{"another parameter", QueryAdvice}.Check(pair)
}

// readValue decodes the value of one of our parameters. It is given the pairs that follow, and returns those that
// are not part of the value.
func (s QuerySyntax) readValue(name, value string, following []string) (string, []string, error) {
	if err := CheckValue(name, value, QueryAdvice); err != nil {
		return "", nil, err
	}
	if name == redisParam && strings.Contains(value, "://") {
		// The URL is as its author wrote it, so any escapes in it are its own.
		address, following := joinPassword(value, following)
		address, following, err := s.joinOptions(address, following)
		if err != nil {
			return "", nil, err
		}
		return strings.TrimSpace(address), following, CheckValue(name, address, QueryAdvice)
	}
	value, err := s.Unescape(strings.TrimSpace(value))
	if err != nil {
		return "", nil, Errorf("a cache_ parameter has a %% that starts no escape; write it as %%25")
	}
	return value, following, nil
}

// wellFormedPair matches what can be a parameter. Nothing at all, between two ampersands, counts as one.
var wellFormedPair = regexp.MustCompile(`^\s*(?:[\w.%-]+\s*=|$)`)

// joinPassword gives back to an unescaped Redis URL the pieces that ampersands in its password have cut off. The
// password ends at an @, but another parameter's value may have one too. So the pieces up to an @ are joined only if
// the URL is incomplete without them, or if they cannot all be parameters, and never if one of ours is among them.
func joinPassword(address string, following []string) (string, []string) {
	for {
		last := slices.IndexFunc(following, func(piece string) bool { return strings.Contains(piece, "@") })
		pieces := following[:last+1]
		malformed := slices.ContainsFunc(pieces, func(piece string) bool { return !wellFormedPair.MatchString(piece) })
		inPassword := malformed || endsInPassword(address)
		joined := strings.Join(pieces, "&")
		if joined == "" || !inPassword || findParam(joined, 0) != "" {
			return address, following
		}
		address += "&" + joined
		following = following[len(pieces):]
	}
}

// endsInPassword reports whether a URL has no @ yet, and is not valid as it stands.
func endsInPassword(address string) bool {
	if strings.Contains(address, "@") {
		return false
	}
	_, err := url.Parse(strings.TrimSpace(address))
	return err != nil || strings.HasSuffix(address, ":")
}

// joinOptions gives back to an unescaped Redis URL the parameters that directly follow it and are go-redis's.
func (s QuerySyntax) joinOptions(address string, following []string) (string, []string, error) {
	hasQuery := strings.Contains(address, "?")
	for len(following) > 0 {
		name, _, _ := strings.Cut(following[0], "=")
		if !isRedisOption(name) || slices.Contains(s.Reserved, name) {
			break
		}
		isInnerPassword := slices.Contains(s.Passwords, name)
		switch {
		case isInnerPassword && hasQuery:
			return "", nil, Errorf("password follows a cache_redis URL with parameters and could belong to either server: escape the URL")
		case isInnerPassword:
			return address, following, nil
		case !hasQuery:
			return "", nil, Errorf("%s follows cache_redis and is a parameter of Redis; write ? before the Redis URL's first parameter", name)
		}
		address += "&" + following[0]
		following = following[1:]
	}
	return address, following, nil
}

// isRedisOption asks go-redis whether any kind of its URLs has the parameter, so that no list has to follow its releases.
func isRedisOption(name string) bool {
	address := "redis://host?" + url.QueryEscape(name) + "=" // An empty value is the default of any type.
	if name == "addr" {
		address += "host:1"
	}
	_, standaloneErr := redis.ParseURL(address)
	_, clusterErr := redis.ParseClusterURL(address)
	_, sentinelErr := redis.ParseFailoverURL(address)
	return standaloneErr == nil || clusterErr == nil || sentinelErr == nil
}
