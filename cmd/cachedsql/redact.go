package main

import (
	"net/url"
	"regexp"
	"strings"
)

// passwords match those in URLs, in MySQL's DSNs and in keywords. A DSN that is malformed enough to be quoted in an
// error may have any character in one.
var passwords = []*regexp.Regexp{
	regexp.MustCompile(`://[^:/@]*:([^@]+)@`),
	regexp.MustCompile(`^[^:/@]*:((?:[^/]|/[^/]).*?)@\w*[(/]`),
	regexp.MustCompile(`(?i)password\s*=\s*(?:'((?:[^'\\]|\\.)+)|([^\s&]+))`),
}

// redact takes out of a message every password that the sources hold.
func redact(message string, sources ...string) string {
	for _, source := range sources {
		unescaped, _ := url.QueryUnescape(source)
		for _, pattern := range passwords {
			for _, match := range append(pattern.FindAllStringSubmatch(source, -1), pattern.FindAllStringSubmatch(unescaped, -1)...) {
				message = strings.ReplaceAll(message, strings.Join(match[1:], ""), "xxxxx")
			}
		}
	}
	return message
}
