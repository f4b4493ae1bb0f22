package sql

import (
	"strconv"
	"strings"
	"time"
)

// read adds the directives in one comment. Of two values for the same directive, the later counts.
func (h *Hints) read(comment string) {
	const prefix = "cache-"
	for {
		_, rest, found := strings.Cut(comment, "@")
		if !found {
			return
		}
		comment = rest
		if !hasPrefixFold(rest, prefix) {
			continue
		}
		name, rest := leading(rest[len(prefix):], func(c byte) bool { return isLetter(c) || c == '-' || c == '_' })
		problem := h.set(Lower(name), hintValue(rest))
		if h.Malformed == "" {
			h.Malformed = problem
		}
	}
}

// set applies one directive, or says what is wrong with it.
func (h *Hints) set(name, value string) (problem string) {
	switch name {
	case "off":
		h.Off = true
	case "ttl":
		d, ok := hintDuration(value)
		if !ok {
			return "@cache-ttl needs seconds or a duration such as 90s"
		}
		h.TTL, h.Off = d, h.Off || d == 0
	case "stale":
		d, ok := hintDuration(value)
		if !ok {
			return "@cache-stale needs seconds or a duration such as 90s"
		}
		h.Stale = d
	case "max-rows":
		n, err := strconv.Atoi(value)
		if err != nil || n <= 0 {
			return "@cache-max-rows needs a whole number above zero"
		}
		h.MaxRows = n
	default:
		return "unknown @cache- directive: the known ones are ttl, off, max-rows and stale"
	}
	return ""
}

func hintValue(s string) string {
	_, s = leading(s, isSpace)
	if s != "" && (s[0] == '=' || s[0] == ':') {
		_, s = leading(s[1:], isSpace)
	}
	value, _ := leading(s, func(c byte) bool { return !isSpace(c) && strings.IndexByte("*@,;", c) < 0 })
	return value
}

func hintDuration(s string) (time.Duration, bool) {
	if _, unit := leading(s, func(c byte) bool { return isDigit(c) || c == '.' }); unit == "" {
		s += "s"
	}
	d, err := time.ParseDuration(Lower(s))
	return d, err == nil && d >= 0
}

// leading splits s after its first run of bytes in a class.
func leading(s string, in func(byte) bool) (run, rest string) {
	i := 0
	for i < len(s) && in(s[i]) {
		i++
	}
	return s[:i], s[i:]
}
