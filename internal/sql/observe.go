package sql

import (
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// observe records what the token at the cursor says by itself, or with its neighbours, whatever rule reads it.
func (p *parser) observe() {
	t := &p.tok
	p.st.HasParams = p.st.HasParams || t.Kind == Param
	// The triggers of SQLite cannot change NEW.
	if p.code && p.family != SQLite {
		p.observeNewRow()
	}
	if p.depth == 0 {
		// The token belongs to a command, and no server evaluates it.
		return
	}
	if p.understood {
		p.observeForOutline()
	}
	if p.st.Kind == Read {
		p.observeParamUse()
		p.observeConstant()
	}
	switch t.Kind {
	case Word, Quoted:
		p.observeWord()
	case String:
		p.observeString()
	case Variable:
		p.observeVariable()
	case Operator:
		p.observeOperator()
	}
}

func (p *parser) observeWord() {
	t := &p.tok
	if p.next.word != "." && makesTimeOfDay(t.Token, p.family) {
		p.st.TimeOfDay = true
	}
	if t.word == "" {
		return
	}
	p.volatile(t.volatile())
	switch p.family {
	case PostgreSQL:
		for _, symbol := range impliedOperators[t.word] {
			p.addOperator(symbol)
		}
	case MySQL:
		if t.word == "against" && p.next.word == "(" {
			p.volatile(bypass.FullText)
		}
		if t.word == "default" && p.next.word == "(" {
			p.volatile(bypass.ColumnDefault)
		}
	case SQLite:
		// SQLite leaves these operators to functions that the application registers.
		if t.is("regexp", "match") && p.mayFollowOperand() && p.next.Kind != End && !p.next.is(",", ")", "from") {
			p.addName(&p.calls, Name{Name: t.word})
		}
	}
}

// volatile returns the reason why a keyword rules out caching, if it does.
func (t *item) volatile() bypass.Reason {
	if t.class&clock != 0 {
		return bypass.Clock
	}
	return volatileKeywords[t.word]
}

func (p *parser) observeString() {
	if p.family != MySQL && p.st.Volatile == bypass.None && Clock(stringValue(p.tok.Text, p.st.Syntax), p.family) {
		p.volatile(bypass.Clock)
	}
}

func (p *parser) observeVariable() {
	name, system := strings.CutPrefix(p.tok.Text, "@@")
	if !system {
		p.volatile(bypass.UserVariable)
		return
	}
	p.volatile(bypass.SystemVariable)
	if containsFold(name, "warning_count") || containsFold(name, "error_count") {
		p.effects |= Recalls
	}
}

func (p *parser) observeOperator() {
	symbol := p.tok.word
	p.invalid = p.invalid || symbol == "{" // It starts an ODBC escape.
	isStar := symbol == "*" && !p.mayFollowOperand()
	if p.family != PostgreSQL || isStar || symbol[0] == ':' || symbol == "=>" {
		return
	}
	if strings.HasSuffix(symbol, "@") && p.next.Kind == Word && p.next.adjacent && !p.code {
		// pgx may put a placeholder for @name. The name is then no keyword, and what stands before the @ is an
		// operator of its own.
		// Without pgx, @CASE is an operator before a CASE, whose ANDs join none of the statement's conditions.
		p.understood = p.understood && p.next.word != "case"
		if p.afterNext().Text != "(" {
			p.volatile(p.next.volatile())
			p.next.asName()
		}
		if len(symbol) > 1 {
			p.addOperator(symbol[:len(symbol)-1])
		}
	}
	p.addOperator(symbol)
}

// constants is what the tokens so far say about a query's placeholders and constants.
type constants struct {
	// compared is set if a placeholder here would only be compared or count rows. listed is set if that also
	// holds after a parenthesis or a comma.
	compared, listed bool
	// prints is set once something may be turned into text, and formatted once there may be a constant whose
	// text depends on the settings.
	prints, formatted bool
}

// observeParamUse sets ComputesWithParams.
func (p *parser) observeParamUse() {
	t, c := &p.tok, &p.constants
	switch {
	case t.Kind == Param:
		if !c.compared && p.next.word != "is" {
			p.st.ComputesWithParams = true
		}
	case t.word == "(", t.word == ",":
		c.compared = c.listed
	default:
		c.listed = t.word == "in" || t.word == "limit"
		compares := t.Kind == Operator && strings.Trim(t.Text, "<=>!") == "" && t.Text != "<<" && t.Text != ">>"
		c.compared = c.listed || compares || t.word != "" && t.is("like", "between", "and", "offset")
	}
}

// observeConstant sets HasSessionLiterals.
func (p *parser) observeConstant() {
	t, c := &p.tok, &p.constants
	c.prints = c.prints || t.class&textType != 0 || strings.HasPrefix(t.word, "|")
	c.formatted = c.formatted || t.class&formatted != 0 || t.Kind == Number && p.prev.is("(", "-", "^")
	mayBeParsed := t.Kind == String && strings.ContainsAny(t.Text, `0123456789\`)
	if mayBeParsed || c.prints && c.formatted {
		p.st.HasSessionLiterals = true
	}
}
