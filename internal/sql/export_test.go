package sql

// ReservedWords returns the words that are left out of Names, and SyntaxWords those left out of Calls.
func ReservedWords(f Family) []string { return wordsOf(f, reserved) }
func SyntaxWords(f Family) []string   { return wordsOf(f, syntax) }

func wordsOf(f Family, c class) (words []string) {
	for word, k := range keywords[f] {
		if k.class&c != 0 {
			words = append(words, word)
		}
	}
	return words
}
