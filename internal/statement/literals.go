package statement

import (
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

var (
	textTypes = []string{"text", "varchar", "char", "character", "bpchar"}
	// formatted has the words that can make a constant whose text depends on the settings.
	formatted = []string{"float", "float4", "float8", "real", "double", "pi", "bytea", "decode"}
)

func literalSlot(st *sqltext.Statement) uint8 {
	if st.Kind != sqltext.Read || !bindsSettings(st) {
		return 0
	}
	return 1 + uint8(maphash.String(seed, st.Text)%math.MaxUint8)
}

// bindsSettings reports whether preparing a query may read a literal, as in '2020-01-01 05:00', or print a constant,
// as in sqrt(2)::text.
func bindsSettings(st *sqltext.Statement) bool {
	var prints, constant bool
	var last sqltext.Token
	lexer := sqltext.NewLexer(st.Text, st.Syntax)
	for t := lexer.Next(); t.Kind != sqltext.End; last, t = t, lexer.Next() {
		if t.Kind == sqltext.String && strings.ContainsAny(t.Text, `0123456789\`) {
			return true
		}
		prints = prints || strings.HasPrefix(t.Text, "|") || slices.ContainsFunc(textTypes, t.Is)
		constant = constant || slices.ContainsFunc(formatted, t.Is) ||
			t.Kind == sqltext.Number && (last.Text == "(" || last.Text == "-" || last.Text == "^")
	}
	return prints && constant
}
