// Package manual checks that what the README and the docs tell users to do works.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

// files returns the text of each file with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) == extension {
			var text []byte
			text, err = os.ReadFile(path)
			texts[path] = string(text)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestEverySnippetIsInCodeThatCompiles(t *testing.T) {
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(squeeze(text))
	}
	snippets, found := regexp.MustCompile("(?s)```go\n(.*?)```"), 0
	for page, text := range files(t, ".md") {
		for _, snippet := range snippets.FindAllStringSubmatch(text, -1) {
			// A blank line stands for code that is left out.
			for part := range strings.SplitSeq(snippet[1], "\n\n") {
				found++
				if !strings.Contains(code.String(), squeeze(strings.TrimPrefix(part, "import "))) {
					t.Errorf("%s has code that is in no Go file:\n%s", page, part)
				}
			}
		}
	}
	if found == 0 {
		t.Error("no snippet was found")
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	links, headings := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	// Code has brackets that are no links, and comments that are no headings. A heading may have code in it.
	blocks, spans := regexp.MustCompile("(?s)```.*?```"), regexp.MustCompile("`[^`\n]*`")
	pages := files(t, ".md")
	for page, text := range pages {
		pages[page] = blocks.ReplaceAllString(text, "")
	}
	for page, text := range pages {
		for _, link := range links.FindAllStringSubmatch(spans.ReplaceAllString(text, "code"), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			found := link[2] == ""
			for _, heading := range headings.FindAllStringSubmatch(pages[target], -1) {
				found = found || link[2] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
			}
			if _, err := os.Stat(target); err != nil || !found {
				t.Errorf("%s links to %s", page, link[0])
			}
		}
	}
}
