package deps

import "slices"

// maxGuesses bounds the schemas guessed from a text. Each costs the caller a round of locks.
const maxGuesses = 8

// elsewhere notes a schema that may be written.
func (w *walker) elsewhere(schema string) {
	if w.env.HomeOnly && schema != "" && schema != w.env.Home && !slices.Contains(w.plan.OtherSchemas, schema) {
		w.plan.OtherSchemas = append(w.plan.OtherSchemas, schema)
	}
}

// guessElsewhere adds the schemas that a statement may write when its names could not be resolved. A qualifier that
// may be an alias comes last, and gets less room.
func (w *walker) guessElsewhere() {
	if !w.env.HomeOnly {
		return
	}
	guess := func(schema string, limit int) {
		if len(w.plan.OtherSchemas) < limit {
			w.elsewhere(w.fold(schema, w.env.FoldRelations))
		}
	}
	for _, target := range w.st.Targets {
		guess(target.Name.Schema, maxGuesses)
	}
	// The home schema, and names that differ only in letter case, may be among those found.
	likely, doubtful := w.st.GuessSchemas(4 * maxGuesses)
	for _, schema := range likely {
		guess(schema, maxGuesses)
	}
	for _, schema := range doubtful {
		guess(schema, maxGuesses/2)
	}
}
