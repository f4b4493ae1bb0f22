package dsn

import (
	"net/url"
	"regexp"
	"strings"
)

// A parameter that follows the wrong separator becomes part of whatever comes before it. The cache then runs without
// that parameter, and the database may be sent the password of Redis. The functions here find such a parameter.

var (
	// assignment matches one of our parameters with its equals sign. The first group matches if the name is only the
	// end of a longer one, such as PostgreSQL's plan_cache_mode or an application's own app.cache_ttl.
	assignment = regexp.MustCompile(`(?i)([a-z0-9][_.])?(` + strings.Join(Names, "|") + `)\s*=`)
	// redisURL finds the value of cache_redis even if the name before it is misspelt.
	redisURL = regexp.MustCompile(`(?i)rediss?(\+\w+)?://|unix://[^/]*@`)
	// anyAssignment matches any parameter that follows something that people use as a separator.
	anyAssignment = regexp.MustCompile(`[?&;\s]\w+\s*=`)
	percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// Advice on separators, for the errors of each form of DSN.
const (
	QueryAdvice   = "write ? before the first parameter and & before each of the others"
	KeywordAdvice = "write a space between parameters, and '' for an empty value"
)

// Part describes a part of a DSN for an error message.
type Part struct {
	Name   string // what the part is, such as "the database name"
	Advice string // how the DSN should have been written
}

// Check refuses text for the inner driver that has one of our parameters in it, whether escaped or not.
func (p Part) Check(text string) error {
	// Escapes are undone one at a time, because a single bad one would make url.PathUnescape give up.
	text = percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
		char, _ := url.PathUnescape(escape)
		return char
	})
	return p.refuse(findParam(text, 0), text)
}

// CheckPassword is [Part.Check] for a password whose end only a separator marks. A password may be any text, so this
// accepts what cannot be a mistake: a name that is escaped, or that starts the password.
func (p Part) CheckPassword(text string) error {
	return p.refuse(findParam(text, 1), text)
}

// CheckFileName is [Part.CheckPassword] for a path. Directories may have any name: a parameter that was appended to
// a path by mistake is in the last element, unless it is a URL and brings slashes of its own.
func (p Part) CheckFileName(path string) error {
	if !strings.Contains(path, "://") {
		path = path[strings.LastIndexByte(path, '/')+1:]
	}
	return p.CheckPassword(path)
}

// CheckValue refuses a value of one of our own parameters, still escaped, that has swallowed the next parameter.
func CheckValue(name, value, advice string) error {
	part := Part{Name: "the value of a cache_ parameter", Advice: advice}
	if name == redisParam {
		// This value is a URL, which has parameters of its own and may have any text as its password.
		afterPassword := value[strings.LastIndexByte(value, '@')+1:]
		return part.refuse(findParam(afterPassword, 0), "")
	}
	found := findParam(value, 0)
	if found == "" && anyAssignment.MatchString(value) {
		found = "another parameter"
	}
	return part.refuse(found, value)
}

// findParam returns the name of the first of our parameters that is assigned in text at or after the offset, or "".
func findParam(text string, offset int) string {
	for _, match := range assignment.FindAllStringSubmatchIndex(text, -1) {
		endsLongerName := match[2] >= 0
		start, end := match[4], match[5]
		if !endsLongerName && start >= offset {
			return strings.ToLower(text[start:end])
		}
	}
	return ""
}

// refuse returns an error if something was found in the part, or if its text has a Redis URL.
func (p Part) refuse(found, text string) error {
	if found == "" && redisURL.MatchString(text) {
		found = "a Redis URL"
	}
	if found == "" {
		return nil
	}
	return Errorf("%s would be read as part of %s; %s", found, p.Name, p.Advice)
}
