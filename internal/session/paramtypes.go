package session

import (
	"database/sql/driver"
	"reflect"
	"strings"
	"time"
)

// ParamTypes follows what a prepared statement on MySQL may have learnt from its arguments. Once a parameter has been
// sent a number, the server reads later strings as numbers too, which a new statement would not.
type ParamTypes struct {
	// computes is set if a parameter's type can appear in a result. After '1.5', id + ? gives a decimal for '2'
	// and for NULL too, and a time of day does the like to dates.
	computes bool
	// sent has, for each parameter, the type of the last value other than NULL.
	sent []paramType
	// mixed is set once a parameter has been sent values of two types.
	mixed bool
}

// A paramType is the same for values that the server gives the same type.
type paramType struct {
	goType reflect.Type
	format string
}

// NewParamTypes is for a statement that has just been prepared. If computes is set, it does more with some
// parameter than to compare it.
func NewParamTypes(computes bool) ParamTypes { return ParamTypes{computes: computes} }

// Differ reports whether the server may take the arguments for other values than it would in a new statement.
func (p *ParamTypes) Differ(args []driver.NamedValue) bool {
	for i := range min(len(args), len(p.sent)) {
		typeMatters := args[i].Value != nil || p.computes
		if typeMatters && p.conflicts(i, args[i].Value) {
			return true
		}
	}
	return p.mixed
}

// Sent records the arguments of one execution.
func (p *ParamTypes) Sent(args []driver.NamedValue) {
	for i, arg := range args {
		if i == len(p.sent) {
			p.sent = append(p.sent, paramType{})
		}
		if arg.Value != nil {
			p.mixed = p.mixed || p.conflicts(i, arg.Value)
			p.sent[i] = p.typeOf(arg.Value)
		}
	}
}

func (p *ParamTypes) conflicts(param int, value driver.Value) bool {
	return p.sent[param].goType != nil && p.sent[param] != p.typeOf(value)
}

func (p *ParamTypes) typeOf(value driver.Value) paramType {
	if p.computes {
		return paramType{reflect.TypeOf(value), formatOf(value)}
	}
	if _, ok := value.(uint64); ok {
		// Integers compare exactly whatever their sign, and ORMs mix the two.
		return paramType{goType: reflect.TypeFor[int64]()}
	}
	return paramType{goType: reflect.TypeOf(value)}
}

// formatOf tells apart the values of one Go type that the server gives different types.
func formatOf(value driver.Value) string {
	switch v := value.(type) {
	case string:
		return digitPattern(v)
	case []byte:
		return digitPattern(string(v))
	case time.Time:
		if v.Second()+v.Nanosecond() == 0 && v.Minute()%15 == 0 {
			return v.UTC().Format("15:04") // In the driver's zone it may be midnight, which is sent as a date.
		}
	}
	return ""
}

// digitPattern is empty for text that is neither a number nor a time. Otherwise it is the text with each digit as 0.
func digitPattern(text string) string {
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
