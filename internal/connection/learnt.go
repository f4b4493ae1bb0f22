package connection

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// sentTypes is what a prepared statement may have learnt from its arguments.
type sentTypes struct {
	// forms has that of the values, other than NULL, that each parameter has been sent.
	forms []form
	mixed bool
	// computes is set if a parameter's type can show in a result. After '1.5', id + ? gives a decimal for '2'
	// and NULL too, and a time of day does the like to dates.
	computes bool
}

// A form is the same for values that the server gives the same type.
type form struct {
	kind     reflect.Type
	spelling string
}

func (s *sentTypes) formOf(value driver.Value) form {
	f := form{kind: reflect.TypeOf(value)}
	if !s.computes {
		if _, ok := value.(uint64); ok {
			f.kind = reflect.TypeFor[int64]() // Integers compare exactly whatever their sign, and ORMs mix the two.
		}
		return f
	}
	switch v := value.(type) {
	case string:
		f.spelling = spelling(v)
	case []byte:
		f.spelling = spelling(string(v))
	case time.Time:
		if v.Second()+v.Nanosecond() == 0 && v.Minute()%15 == 0 {
			f.spelling = v.UTC().Format("15:04") // In the driver's zone it may be midnight, which is sent as a date.
		}
	}
	return f
}

// spelling is empty for text that is neither a number nor a time, and otherwise the text with all digits alike.
func spelling(text string) string {
	if strings.Trim(text, "0123456789 +-.:/eETZ") != "" {
		return ""
	}
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return '0'
		}
		return r
	}, text)
}

func (s *sentTypes) differ(args []driver.NamedValue) bool {
	for i := range min(len(args), len(s.forms)) {
		if value := args[i].Value; s.forms[i].kind != nil && (value != nil || s.computes) && s.forms[i] != s.formOf(value) {
			return true
		}
	}
	return s.mixed
}

func (s *sentTypes) note(args []driver.NamedValue) {
	for i, arg := range args {
		if i == len(s.forms) {
			s.forms = append(s.forms, form{})
		}
		if arg.Value != nil {
			f := s.formOf(arg.Value)
			s.mixed, s.forms[i] = s.mixed || s.forms[i].kind != nil && s.forms[i] != f, f
		}
	}
}

// computes reports whether a query does more with some parameter than compare it or count rows by it.
func computes(st *sqltext.Statement) bool {
	if st.Kind != sqltext.Read {
		return false
	}
	lexer := sqltext.NewLexer(st.Text, st.Syntax)
	compared, listed := false, false
	for token := lexer.Next(); token.Kind != sqltext.End; token = lexer.Next() {
		switch {
		case token.Kind == sqltext.Param:
			if !compared && !lexer.Next().Is("is") {
				return true
			}
		case token.Text == "(" || token.Text == ",":
			compared = listed
		default:
			listed = token.Is("in") || token.Is("limit")
			compared = listed || token.Kind == sqltext.Operator && strings.Trim(token.Text, "<=>!") == "" && token.Text != "<<" && token.Text != ">>" ||
				slices.ContainsFunc([]string{"like", "between", "and", "offset"}, token.Is)
		}
	}
	return false
}
