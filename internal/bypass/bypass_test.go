package bypass

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryReasonIsExplainedAndGiven(t *testing.T) {
	var source strings.Builder
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		source.Write(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	given := map[string]bool{}
	for _, use := range regexp.MustCompile(`bypass\.(\w+)`).FindAllStringSubmatch(source.String(), -1) {
		given[use[1]] = true
	}

	definitions := regexp.MustCompile(`(\w+) += define\("([^"]+)"`).FindAllStringSubmatch(source.String(), -1)
	if len(definitions) != len(explanations) {
		t.Errorf("%d definitions give %d reasons", len(definitions), len(explanations))
	}
	for _, definition := range definitions {
		name, reason := definition[1], Reason(definition[2])
		if !given[name] {
			t.Errorf("nothing gives the reason %q", reason)
		}
		if explanation := explanations[reason]; explanation.Why == "" || explanation.Advice == "" {
			t.Errorf("the reason %q is not explained", reason)
		}
	}
}

func TestUnknownReasonIsStillNamed(t *testing.T) {
	if got := Reason("full moon").Explain(); !strings.Contains(got.Why, "full moon") || got.Advice == "" {
		t.Errorf("got %+v", got)
	}
}
