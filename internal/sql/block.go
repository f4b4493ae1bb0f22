package sql

// A Clause is a part of a query or a write.
type Clause uint8

// The clauses that a Mention can tell apart are exported.
const (
	inOther Clause = iota
	InSelectList
	InFrom
	InOrderBy
	inGroupBy
	inWith
	inSetOperation // after UNION, EXCEPT or INTERSECT
	inTarget       // after the table of an UPDATE, DELETE or MERGE
	inInsert       // after the table of an INSERT, with its columns and rows
	inColumns      // a list of columns, perhaps with types
)

// A block is the state of a statement, or of one pair of parentheses or brackets in it. Any block can hold
// clauses, as in f(a ORDER BY b), so the parser need not decide beforehand whether it is a query.
type block struct {
	clause Clause
	// start is the position of its first token, and mayWrite is set if a write may begin there.
	start    int
	mayWrite bool
	// sel is the SELECT that is being read, if any.
	sel *Select
	// mayHaveFrom is set where FROM would start a list of tables, as it does not in EXTRACT(day FROM a).
	mayHaveFrom bool
	// cases counts the open CASE expressions, and joins the joins that still lack their condition.
	cases, joins int
	// sourceEnd is the position just after the last entry of FROM.
	sourceEnd int

	// writes is what MySQL may do to each table of the FROM clause.
	writes Op
	// inserts is the table of an INSERT or MERGE.
	inserts Name
	merges  bool
	// mayReturn is set for the writes that can have RETURNING on MariaDB.
	mayReturn bool

	// recursive is set for a WITH clause whose names are in scope from its start, and tablesBefore is the number of
	// tables seen before it.
	recursive    bool
	tablesBefore int
	// outerCTEs is the number of common table expressions defined outside the block.
	outerCTEs int
	// typing is set, here and in the blocks within, in a list of columns that text is parsed into.
	typing bool
}

// queryOrWrite reads a query or a write, up to the end of the statement or one of stops.
func (p *parser) queryOrWrite(stops ...string) {
	p.outermost(block{mayHaveFrom: true, mayWrite: true}, stops)
}

// expressions is queryOrWrite without writes. PL/pgSQL lets FROM follow any expression.
func (p *parser) expressions(stops ...string) { p.outermost(block{mayHaveFrom: true}, stops) }

func (p *parser) outermost(b block, stops []string) {
	p.prev, p.afterOperand = item{}, false
	p.stops, p.ctes = stops, nil
	b.start = p.position
	p.block, p.depth = b, 1
	p.clauses()
	p.depth = 0
}

// open moves past an opening parenthesis or bracket, into b. It returns the block around it, for close.
func (p *parser) open(b block) (outer block) {
	outer = p.block
	p.advance()
	b.start, b.outerCTEs = p.position, len(p.ctes)
	b.typing = b.typing || outer.typing
	p.block = b
	if p.depth > maxDepth {
		p.fail()
	}
	p.depth++
	return outer
}

// close reads what is left of the current block, and the parenthesis or bracket that ends it.
func (p *parser) close(outer block) {
	p.clauses()
	p.expect(")", "]")
	p.ctes = p.ctes[:p.block.outerCTEs]
	p.block = outer
	p.depth--
}

// enter notes that the current block has reached a clause.
func (p *parser) enter(c Clause) {
	p.block.clause = c
	if p.depth == 1 {
		p.outerClause = c
	}
}

// clauses reads up to the end of the current block. What no clause accounts for is read as expressions, so that
// the names and calls in syntax that the parser does not know are still found.
func (p *parser) clauses() {
	for !p.atBlockEnd() {
		if read := p.clauseRule(); read != nil {
			read(p)
			continue
		}
		p.notUnderstood()
		if !p.accept(",") {
			p.labelled()
		}
	}
}

func (p *parser) atBlockStart() bool { return p.position == p.block.start }

func (p *parser) atBlockEnd() bool {
	return p.atEnd() || p.tok.word == ")" || p.tok.word == "]" || p.atStop()
}

// atStop reports whether the token is one of the stops.
func (p *parser) atStop() bool {
	if len(p.stops) == 0 || p.depth > 1 || p.block.cases > 0 || p.prev.word == "." {
		return false
	}
	// A word that is not reserved is a name where an operand is due, except in PL/pgSQL.
	isName := p.tok.Kind == Word && p.tok.class&reserved == 0 && !p.afterOperand && p.family != PostgreSQL
	return !isName && p.tok.is(p.stops...)
}

// comma moves past the comma between two items of a list, if there is one.
func (p *parser) comma() bool { return !p.atStop() && p.accept(",") }

// clauseRule returns the rule that reads the clause starting at the cursor, or nil if none starts there. It is
// the one place that decides where an expression ends. Each rule reads at least one token.
func (p *parser) clauseRule() func(*parser) {
	b, t, next := &p.block, &p.tok, &p.next
	switch t.word {
	case "select":
		return (*parser).selectList
	case "from":
		return ruleIf(b.mayHaveFrom && !p.atNthValueEnd(), (*parser).from)
	case ",", "join", "straight_join", "inner", "cross", "left", "right", "full", "natural":
		if t.word == "," && b.clause == inWith {
			return ruleIf(p.atNextCTE(), (*parser).nextCTE)
		}
		return ruleIf(b.clause == InFrom && p.atJoin(), (*parser).join)
	case "on":
		return ruleIf(b.clause == InFrom || b.inserts.Name != "", (*parser).on)
	case "using":
		if b.clause == inTarget {
			return (*parser).from
		}
		return ruleIf(b.clause == InFrom, (*parser).joinUsing)
	case "where":
		return (*parser).where
	case "group":
		return ruleIf(next.word == "by", (*parser).groupBy)
	case "having":
		return (*parser).groupBy
	case "window":
		return ruleIf(b.writes == 0 && next.mayName() && p.afterNext().Is("as"), (*parser).otherClause)
	case "order":
		return (*parser).orderBy
	case "limit", "offset", "fetch":
		return ruleIf(t.class&reserved != 0 || next.Kind == Number || next.Kind == Param, (*parser).limit)
	case "union", "except", "intersect":
		combines := p.afterOperand && (next.startsQuery() || next.is("all", "distinct", "("))
		return ruleIf(t.class&reserved != 0 || combines, (*parser).setOperation)
	case "into":
		return (*parser).into
	case "table":
		noName := next.Kind == Punct && next.word != "." || next.class&reserved != 0 && next.word != "only"
		return ruleIf(!noName, (*parser).tableQuery)
	case "with":
		mayStart := p.atBlockStart() || b.clause == inInsert
		return ruleIf(mayStart && (next.mayName() || next.Kind == String), (*parser).with)
	case "insert", "replace", "update", "delete", "merge":
		return p.writeRule()
	case "set":
		return ruleIf(b.clause == inTarget || b.writes != 0, (*parser).set)
	case "returning":
		return ruleIf(t.class&reserved != 0 || p.atMariaDBReturning(), (*parser).returning)
	case "when":
		return ruleIf(b.merges && b.cases == 0, (*parser).otherClause)
	}
	return nil
}

func ruleIf(applies bool, rule func(*parser)) func(*parser) {
	if applies {
		return rule
	}
	return nil
}

// otherClause starts a clause that matters only because it ends the one before.
func (p *parser) otherClause() {
	p.notUnderstood()
	p.enter(inOther)
	p.advance()
}
