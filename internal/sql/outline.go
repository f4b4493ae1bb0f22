package sql

import (
	"slices"
	"unicode/utf8"
)

// Past any of these bounds, a statement gets no Mutation and its Query no Selects. It would have too many tags
// anyway, and this is what keeps the memory for a huge statement small.
const (
	maxTokens  = 8192
	maxSources = 32
	maxSelects = 32
)

// An outline is the Query or the Mutation in the making.
//
// The parser accepts any text, because the facts of a Statement may err towards more. An outline may not err: it
// is used to rule rows out. So every rule that meets something which it cannot describe clears understood, and
// from then on nothing more is recorded. SQL that the server would refuse needs no such care, since it neither
// returns nor changes a row.
type outline struct {
	understood bool
	// writing is set if the statement is to give a Mutation, rather than a Query.
	writing  bool
	query    Query
	mutation Mutation
	// written is the table of the Mutation, with its alias.
	written Source
	params  Params
	// outputs gathers the outermost select list.
	outputs []Output

	// outerClause is the clause that the outermost block has reached.
	outerClause Clause
	// dotted is the dotted name that the last token was a part of.
	dotted   Column
	mentions []Mention
	sources  int
	// values has the rows of an INSERT one after another, and rowWidth is the length of each.
	values   []Value
	rowWidth int
	// nestedLimit is set once a subquery has a limit.
	nestedLimit bool
}

// beginOutline is called at the first token of a statement that an application sends.
func (p *parser) beginOutline() {
	p.writing = p.tok.is("insert", "update", "delete")
	p.understood = p.writing || p.tok.word == "select"
}

// notUnderstood is called for a part of the current block that the outline has no way to describe. That matters
// to a Query in any SELECT, and to a Mutation only in the write's own clauses.
func (p *parser) notUnderstood() {
	inSelect := p.block.sel != nil
	matters := inSelect
	if p.writing {
		matters = p.depth == 1 && !inSelect
	}
	p.understood = p.understood && !matters
}

// observeForOutline is observe for the facts that only an outline needs.
func (p *parser) observeForOutline() {
	t := &p.tok
	switch {
	case p.position >= maxTokens:
		p.understood = false
	case t.Kind == Param:
		p.countParam()
	case t.Kind == String && (p.prev.word == "." || p.next.word == "."):
		p.understood = false // SQLite takes a string for a name where it needs one.
	case t.isIdentifier() && !isASCII(t.Text):
		p.understood = false // Beyond ASCII, servers differ on which names are the same.
	case t.class&obscuring != 0 && !p.writing:
		p.understood = false
	}
	if !p.writing {
		p.mention()
	}
}

func isASCII(s string) bool { return utf8.ValidString(s) && utf8.RuneCountInString(s) == len(s) }

func (p *parser) countParam() {
	arg := p.tok.Arg
	if arg < 0 || arg >= maxTokens {
		p.understood = false
		return
	}
	for len(p.params) <= arg {
		p.params = append(p.params, 0)
	}
	p.params[arg]++
}

// mention records the token at the cursor if it may name a column. Keywords count too, so that nothing rests on
// the parser having told the two apart.
func (p *parser) mention() {
	t, clause := &p.tok, p.outerClause
	if t.word == "." {
		return
	}
	var qualifier Column
	if p.prev.word == "." {
		qualifier = p.dotted
	}
	p.dotted = Column{}
	if clause == InOrderBy && qualifier.Name == "" {
		clause = p.observeOrderBy()
	}
	switch {
	case t.isIdentifier():
		p.dotted = Column{Schema: qualifier.Table, Table: qualifier.Name, Name: p.ident()}
		if p.next.word != "." {
			p.mentions = append(p.mentions, Mention{p.dotted, clause})
		}
	case t.word == "*" && qualifier.Name != "":
		p.mentions = append(p.mentions, Mention{Column{Table: qualifier.Name, Star: true}, clause})
	case t.word == "*" && p.block.clause == InSelectList && p.prev.word != "." && p.next.is(",", "from"):
		p.block.sel.Star = true
	}
}

// observeOrderBy judges a token of the outermost ORDER BY, and returns the clause for a mention of it. A direction
// may be a column all the same, so it is mentioned, though not as something to sort by.
func (p *parser) observeOrderBy() Clause {
	switch t := &p.tok; {
	case t.is("asc", "desc", "nulls", "first", "last"):
		return inOther
	case t.word == "(":
		p.query.SortsByCall = true
	case !t.mayName() && t.Kind != Operator && t.word != ",":
		p.query.SortsByConstant = true
	}
	return InOrderBy
}

// finishOutline gives the Statement its Query or Mutation, after the first reading of the text.
func (p *parser) finishOutline() {
	st := p.st
	understood := p.understood && !p.lexer.Conditional()
	switch {
	case st.Kind == Write && p.writing && understood:
		m := p.mutation
		m.Params = copyOut(p.params)
		if len(p.values) > 0 {
			m.Rows = slices.Collect(slices.Chunk(copyOut(p.values), p.rowWidth))
		}
		st.Mutation = &m
	case st.Kind == Read && !p.code:
		q := Query{Limited: p.query.Limited, OrderBy: p.query.OrderBy}
		if understood {
			q = p.query
			q.Params, q.Mentions = copyOut(p.params), copyOut(p.mentions)
		}
		if p.nestedLimit {
			q.OrderBy = nil
		}
		st.Query = &q
	}
}
