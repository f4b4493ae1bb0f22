package main

import (
	"strings"
	"testing"
)

func TestShowsHitsAndAFreshRead(t *testing.T) {
	const want = `first load     hits 0, misses 2: Homer wrote [Iliad]
second load    hits 2, misses 0: Homer wrote [Iliad]
after a write  hits 1, misses 1: Homer wrote [Iliad Odyssey]
WithoutCache   hits 0, misses 0: Homer wrote [Iliad Odyssey]
`
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}
