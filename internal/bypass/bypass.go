// Package bypass names the reasons for which a read goes to the database with nothing stored, and explains each.
package bypass

import "fmt"

// A Reason says why a read was not cached. Its text is what users see in events and statistics, and is documented,
// so it must not change.
type Reason string

// None means that nothing stands in the way of caching.
const None Reason = ""

// An Explanation says in plain words why a read was not cached, and what would change that.
type Explanation struct{ Why, Advice string }

func (e Explanation) String() string { return e.Why + " " + e.Advice }

// explanations is filled as the package starts, and only read afterwards.
var explanations = map[Reason]Explanation{}

func define(reason Reason, why, advice string) Reason {
	explanations[reason] = Explanation{why, advice}
	return reason
}

// Explain returns the reason's explanation, or a general one for a reason that this release does not have.
func (r Reason) Explain() Explanation {
	if explanation, known := explanations[r]; known {
		return explanation
	}
	return Explanation{
		fmt.Sprintf("The cache could not be sure of giving the database's answer (%s).", r),
		"The result is right, only not cached. Look in the application's log for a warning from cachedsql.",
	}
}

// Transient reports whether the reason comes from the state of the log, and so says nothing about the query.
func (r Reason) Transient() bool {
	return r == LogUnavailable || r == WriteInProgress || r == WrittenTooOften
}
