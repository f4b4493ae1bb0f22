package cachedpgx

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/dsn"
)

const (
	// handlePrefix starts the names that stdlib.RegisterConnConfig gives out.
	handlePrefix = "registeredConnConfig"
	space        = " \t\n\r\v\f"
)

var (
	// urlHead matches a URL up to its query, and captures the user, the password and what follows them. As in pgx,
	// an @ before the first / ends the credentials, even after a ?.
	urlHead = regexp.MustCompile(`^postgres(?:ql)?://(?:([^@/:]*)(?::([^@/]*))?@)?([^?]*)`)
	// portAndQuery matches a supposed password that is more likely the rest of a URL without credentials or a path.
	portAndQuery = regexp.MustCompile(`^\d+[?&]`)
	handle       = regexp.MustCompile(`^` + handlePrefix + `\d+`)
	// keywordPair captures a name, the space after the equals sign, and either a quoted or a bare value.
	keywordPair = regexp.MustCompile(`(?s)^[\s\v]*([^=\s\v]+)[\s\v]*=([\s\v]*)` +
		`(?:'((?:[^'\\]|\\.)*)'|((?:[^'\\\s\v]|\\.?)(?:[^\\\s\v]|\\.?)*)|$)[\s\v]*`)
	keywordEscape = regexp.MustCompile(`(?s)\\(.?)`)
)

var querySyntax = dsn.QuerySyntax{
	Unescape:  url.PathUnescape,
	Passwords: []string{"password", "sslpassword"},
	FileNames: []string{"host", "passfile", "servicefile", "sslcert", "sslkey", "sslrootcert"},
}

// SplitDSN takes our parameters out of a URL, a list of keyword=value, or the name of a registered configuration.
// Such a name may be followed by parameters in either of the other two forms.
func (pgxDialect) SplitDSN(text string) (string, []dialect.Param, error) {
	head := handle.FindString(text)
	if match := urlHead.FindStringSubmatch(text); match != nil {
		head = match[0]
		if err := checkURLHead(match[1], match[2], match[3]); err != nil {
			return "", nil, err
		}
	}
	tail := text[len(head):]
	split := splitKeywords
	if head != "" && strings.HasPrefix(tail, "?") {
		split = querySyntax.Split
	}
	rest, params, err := split(tail)
	if err != nil {
		return "", nil, err
	}
	return head + rest, params, nil
}

// checkURLHead looks for our parameters before a URL's query. The password may be any text, since an @ marks its end.
func checkURLHead(user, password, hostAndDatabase string) error {
	if portAndQuery.MatchString(password) {
		user += ":" + password
	}
	return cmp.Or(
		dsn.Part{Name: "the user or the password", Advice: "write / before the ? that starts the parameters"}.Check(user),
		dsn.Part{Name: "the host or the database name", Advice: dsn.QueryAdvice}.Check(hostAndDatabase),
	)
}

// splitKeywords takes our parameters out of a list of keyword=value.
func splitKeywords(text string) (rest string, params []dialect.Param, err error) {
	mentionsUs := strings.Contains(strings.ToLower(text), "cache_")
	var kept strings.Builder
	for {
		match := keywordPair.FindStringSubmatch(text)
		if match == nil {
			break
		}
		text = text[len(match[0]):]
		quoted, bare := match[3], match[4]
		name, isOurs := dsn.CacheName(match[1])
		// Space before a bare value is kept for the checks. It is how an empty value swallows the next parameter.
		unquoted := match[2] + bare
		if isOurs {
			err = dsn.CheckValue(name, unquoted, dsn.KeywordAdvice)
			params = append(params, dialect.Param{Name: name, Value: keywordEscape.ReplaceAllString(quoted+bare, "$1")})
		} else {
			err = checkInnerKeyword(name, match[0], unquoted)
			kept.WriteString(match[0])
		}
		if err != nil {
			return "", nil, err
		}
	}
	// Any text that remains is malformed. pgx would quote it in its error, and knows nothing of Redis's password.
	if text != "" && mentionsUs {
		return "", nil, dsn.Errorf("it is neither a postgres:// URL nor a list of keyword=value with its quotes closed")
	}
	return kept.String() + text, params, nil
}

// checkInnerKeyword checks a pair that is left for pgx. A password or a file name in quotes may be any text.
func checkInnerKeyword(name, pair, unquoted string) error {
	const quoteAdvice = dsn.KeywordAdvice + ", or put the value in single quotes if it is meant"
	switch {
	case strings.Contains(name, "://"):
		return dsn.Part{Name: "a keyword", Advice: "a URL must start with postgres://"}.Check(pair)
	case slices.Contains(querySyntax.Passwords, name):
		// An escaped space is plainly not meant as a separator, so what follows it is judged like a password's start.
		for word := range strings.SplitSeq(unquoted, `\ `) {
			if err := (dsn.Part{Name: "a password", Advice: quoteAdvice}).CheckPassword(word); err != nil {
				return err
			}
		}
		return nil
	case slices.Contains(querySyntax.FileNames, name):
		return dsn.Part{Name: "a host or a file name", Advice: quoteAdvice}.CheckFileName(unquoted)
	}
	return dsn.Part{Name: "another parameter", Advice: dsn.KeywordAdvice}.Check(pair)
}
