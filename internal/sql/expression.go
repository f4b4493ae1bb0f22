package sql

import (
	"strconv"
	"strings"
)

// A form is a kind of expression that the parser can say something about.
type form uint8

const (
	otherForm form = iota
	columnForm
	starForm
	valueForm
	arrayForm // a placeholder that is cast to an array
	listForm  // expressions in parentheses
)

// An expr sums up an expression that has been read. The parser builds no tree, so the memory that it needs does
// not grow with the text. The zero expr is one of which nothing is known, and that is always a safe answer.
type expr struct {
	form   form
	column Column
	// value is zero unless the form is valueForm.
	value Value
	// items has the members of a listForm, or the placeholder of an arrayForm, while the statement is understood.
	items []expr
	// conditions has some of the conditions that must hold for the expression to be true.
	conditions []Condition
	// source, if not nil, says what would prove that the expression is not unseen text.
	source *Operand
}

// atExpressionEnd reports whether the token cannot belong to an expression.
func (p *parser) atExpressionEnd() bool {
	return p.tok.word == "," || p.tok.word == "as" || p.atBlockEnd() || p.clauseRule() != nil
}

// expression reads an expression, which may be empty. It takes it as a row of comparisons with keywords and symbols
// between them, and so needs to know neither every operator nor their precedence.
func (p *parser) expression() expr {
	if p.atValue() && (p.next.word == "," || p.next.word == ")") {
		return p.value() // This is nearly all that a bulk INSERT has.
	}
	var (
		conditions []Condition
		// atConjunct is set at the start, and after each AND that is not part of a BETWEEN.
		atConjunct = true
		betweens   int
		// conjunction is cleared by anything that binds less tightly than AND, or that may hold an AND of its own.
		conjunction = true
	)
	for first := true; !p.atExpressionEnd(); first = false {
		word := p.tok.word
		conjunction = conjunction && !p.atLooseOperator()
		p.countCase()

		part, ok := p.comparison()
		if !ok {
			p.connective()
		}
		atEnd := p.atExpressionEnd()
		if atEnd && first {
			return part
		}
		if atConjunct && (atEnd || p.tok.word == "and") {
			conditions = append(conditions, part.conditions...)
		}
		atConjunct = word == "and" && betweens == 0
		if word == "between" {
			betweens++
		} else if word == "and" && betweens > 0 {
			betweens--
		}
	}
	if conjunction {
		return expr{conditions: conditions}
	}
	return expr{}
}

func (p *parser) atLooseOperator() bool {
	switch p.tok.word {
	case "or", "xor", ":=", "case":
		return true
	case "||", "interval":
		return p.family == MySQL
	}
	return false
}

// countCase keeps the count of open CASE expressions, within which WHEN, THEN and END end nothing else.
func (p *parser) countCase() {
	switch {
	case p.tok.word == "case":
		p.block.cases++
	case p.tok.word == "end" && (p.afterOperand || p.family == PostgreSQL):
		p.block.cases = max(p.block.cases-1, 0)
	}
}

// connective moves past a keyword or a symbol that starts no operand.
func (p *parser) connective() {
	switch word := p.tok.word; {
	case word == "for":
		p.forClause()
	case word == "distinct" && p.next.word == "from" && p.prev.is("is", "not"):
		p.skip(2) // This FROM starts no clause.
	case word == "distinct" && p.next.word == "on":
		p.skip(2)
		if p.tok.word == "(" {
			p.list(block{})
			p.afterOperand = false
		}
	case word == "::":
		p.suffixes(expr{}) // The operand ended in a keyword, as CASE does.
	case word == "from", word == "join":
		p.notUnderstood() // A table may follow that no Source would stand for.
		p.advance()
	case word == ".":
		p.understood = false // MySQL lets a name begin with a dot.
		p.advance()
	default:
		p.advance()
	}
}

// comparison reads an operand, with any = or IN after it. It reports false, having read nothing, if no operand
// starts at the cursor.
func (p *parser) comparison() (e expr, ok bool) {
	left, ok := p.arithmetic()
	operator := p.tok.word
	if !ok || operator != "=" && operator != "in" {
		return left, ok
	}
	p.advance()
	if operator == "=" && p.family == PostgreSQL && p.tok.word == "any" {
		operator = "any"
		p.advance()
	}
	right, _ := p.arithmetic()
	if p.understood {
		e.conditions = conditionsOf(&left, operator, &right)
	}
	return e, true
}

// conditionsOf returns what a comparison by =, IN or = ANY requires of columns.
func conditionsOf(left *expr, operator string, right *expr) []Condition {
	if operator == "=" && left.form == valueForm {
		left, right = right, left
	}
	c := Condition{Column: left.column}
	switch {
	case operator == "in" && left.form == listForm:
		return tupleConditions(left.items, right)
	case left.form != columnForm:
		return nil
	case operator == "=" && right.form == columnForm:
		c.Other = right.column
	case operator == "=" && right.form == valueForm:
		c.Values = []Value{right.value}
	case operator == "in" && right.form == listForm:
		for i := range right.items {
			c.Values = append(c.Values, right.items[i].value)
		}
	case operator == "any" && right.form == listForm && len(right.items) == 1:
		array := &right.items[0]
		if array.form == arrayForm {
			array = &array.items[0]
		}
		if array.value.Kind != ParamValue {
			return nil
		}
		c.Values = []Value{{Kind: ArrayValue, Arg: array.value.Arg, Cast: array.value.Cast}}
	default:
		return nil
	}
	return []Condition{c}
}

// tupleConditions reads (a, b) IN ((1, 2), (3, 4)) as a IN (1, 3) AND b IN (2, 4), which it implies.
func tupleConditions(columns []expr, rows *expr) []Condition {
	if rows.form != listForm {
		return nil
	}
	conditions := make([]Condition, len(columns))
	for i := range columns {
		if columns[i].form != columnForm {
			return nil
		}
		conditions[i].Column = columns[i].column
		for _, row := range rows.items {
			if row.form != listForm || len(row.items) != len(columns) {
				return nil
			}
			conditions[i].Values = append(conditions[i].Values, row.items[i].value)
		}
	}
	return conditions
}

// arithmetic reads operands that are joined by + - * / and AT TIME ZONE. None of those gives text.
func (p *parser) arithmetic() (e expr, ok bool) {
	e, ok = p.operand()
	var operators []string
	complete := true
	for ok && complete {
		operator := p.tok.word
		switch {
		case p.tok.Kind == Operator && p.tok.is("+", "-", "*", "/"):
			p.advance()
		case p.next.word == "time" && p.tok.is("at") && p.afterNext().Is("zone"):
			operator = "timezone"
			p.skip(3)
		case operators != nil:
			e.source = &Operand{Routines: operators}
			return e, true
		default:
			return e, true
		}
		if p.tracksConversions() {
			operators = appendNew(operators, operator)
		}
		e = expr{}
		_, complete = p.operand()
	}
	return e, ok
}

// operand reads a value, a name, a call or a parenthesis, with the casts and subscripts after it. It reports false,
// having read nothing, if none starts at the cursor.
func (p *parser) operand() (e expr, ok bool) {
	switch {
	case p.atValue():
		e = p.value()
	case p.tok.word == "-" && p.next.Kind == Number && !p.afterOperand:
		p.advance()
		e = p.value()
		e.value.Int = -e.value.Int
	case p.tok.word == "(", p.tok.word == "[":
		e = p.group()
	case p.atStar():
		p.advance()
		return expr{form: starForm, column: Column{Star: true}}, true
	case p.tok.word == "operator" && p.next.word == "(":
		p.qualifiedOperator()
		return e, true
	case p.atOperandName():
		e = p.named()
	default:
		return e, false
	}
	if p.family == PostgreSQL {
		e = p.suffixes(e)
	}
	return e, true
}

func (p *parser) atValue() bool {
	switch p.tok.Kind {
	case Number, Param:
		return true
	case String:
		// SQLite takes a string for a name where it needs one.
		return p.family != SQLite || p.prev.word != "in" && p.next.word != "."
	}
	return p.tok.word == "null"
}

// value reads a literal or a placeholder.
func (p *parser) value() expr {
	e := expr{form: valueForm}
	switch t := &p.tok; {
	case t.Kind == Param:
		e.value = Value{Kind: ParamValue, Arg: t.Arg}
		if p.code {
			e.source = &Operand{Columns: []string{t.Text}} // It is one of the routine's parameters.
		}
	case t.Kind == String && p.prev.word == ")":
		e.form = otherForm // Its type may cut it short, as in varchar(3) 'nowhere'.
	case t.Kind == String:
		if text, plain := t.Plain(); plain {
			e.value = Value{Kind: TextValue, Text: text}
		}
	case t.Kind != Number:
		e.value.Kind = NullValue
	case p.st.Kind == Read || p.understood:
		e.value = integerValue(t.Text)
	}
	p.advance()
	return e
}

func integerValue(number string) Value {
	if strings.ContainsAny(number, ".eE") {
		return Value{}
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return Value{}
	}
	return Value{Kind: IntegerValue, Int: n}
}

// group reads a parenthesis or a bracket that is no call's.
func (p *parser) group() expr {
	// After an operand, it belongs to syntax that the parser does not know.
	alone := !p.afterOperand
	bracket := p.tok.word == "["

	if p.prev.word == "convert" {
		return p.mysqlConvert()
	}
	l := p.listOf(block{}, p.understood)
	var e expr
	if !l.plain || !alone {
		return e
	}
	if (bracket || l.count == 1) && !l.source.Opaque {
		e.source = new(l.source)
	}
	if !bracket && p.understood && l.count > 0 {
		e.form, e.items = listForm, l.items
		if l.count == 1 {
			e.conditions = l.items[0].conditions
		}
	}
	return e
}

// A list sums up what stands between a pair of parentheses or brackets.
type list struct {
	// plain is set if that is only expressions with commas between them, of which there are count.
	plain bool
	count int
	// operands counts those of the expressions that end in an operand other than a star.
	operands int
	// items has the expressions, if they were asked for.
	items []expr
	// source says what would prove that none of them is unseen text.
	source Operand
}

// list reads a parenthesis or a bracket as the block b.
func (p *parser) list(b block) { p.listOf(b, false) }

func (p *parser) listOf(b block, keepItems bool) (l list) {
	outer := p.open(b)
	for more := !p.atExpressionEnd(); more; more = p.comma() {
		e, _ := p.labelled()
		if keepItems && l.count < maxTokens {
			l.items = append(l.items, e)
		}
		l.source = p.mergeSource(l.source, &e, l.count)
		l.count++
		if p.afterOperand && p.prev.word != "*" {
			l.operands++
		}
	}
	l.plain = p.atBlockEnd()
	l.source.Opaque = l.source.Opaque || !l.plain
	p.close(outer)
	return l
}

// columnNames reads a parenthesis, and returns its items if each is a bare name and the statement is understood.
func (p *parser) columnNames() (names []string) {
	l := p.listOf(block{}, p.understood)
	for i := range l.items {
		c := l.items[i].column
		if !l.plain || c.Name == "" || c.Table != "" {
			return nil
		}
		names = append(names, c.Name)
	}
	return names
}

// labelled reads an expression and any AS after it, which may bring an alias or a type.
func (p *parser) labelled() (e expr, alias string) {
	e = p.expression()
	for p.accept("as") {
		if !p.tok.isIdentifier() || p.block.clause != InSelectList {
			e = expr{}
		}
		if p.atLabel() && p.block.clause == InSelectList {
			alias = p.label().parts[0]
		} else if p.atLabel() {
			p.typeName()
		}
		if !p.atExpressionEnd() {
			p.expression()
			e = expr{}
		}
	}
	return e, alias
}

func (p *parser) labelledList() {
	for more := true; more; more = p.comma() {
		p.labelled()
	}
}

// qualifiedOperator reads PostgreSQL's OPERATOR(schema.symbol). The schema need not be on the search path.
func (p *parser) qualifiedOperator() {
	p.advance()
	outer := p.open(block{})
	if p.atName() {
		c := p.chain()
		symbol := strings.Replace(p.tok.word, "!=", "<>", 1)
		if c.star {
			symbol = "*"
		}
		if schema := c.name().Name; schema != "pg_catalog" {
			p.addName(&p.calls, Name{schema, symbol})
		} else {
			p.addOperator(symbol)
		}
	}
	p.close(outer)
	p.afterOperand = false
}

// mysqlConvert reads the arguments of CONVERT(operand, type).
func (p *parser) mysqlConvert() expr {
	outer := p.open(block{})
	p.expression()
	if p.comma() && p.atLabel() {
		p.typeName()
	}
	p.close(outer)
	return expr{}
}
