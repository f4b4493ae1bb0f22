package oracle

import (
	"slices"
	"strings"

	myast "github.com/sqlc-dev/marino/ast"
	myparser "github.com/sqlc-dev/marino/parser"
	liteast "github.com/sqlc-dev/meyer/ast"
	liteparser "github.com/sqlc-dev/meyer/parser"
	"github.com/sqlc-dev/oliphant"
	pgast "github.com/sqlc-dev/oliphant/ast"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/cachedsql/cachedsql/internal/sql"
)

type name = sql.Name

// facts is what a parser sees in a text.
type facts struct {
	// data is set if every statement is a query or a write of rows, and query if the text is one query.
	data, query bool
	// tables includes the uses of ctes.
	tables, calls, targets []name
	ctes                   []string
	writes, locks          bool
}

func parseMySQL(text string) (*facts, error) {
	statements, _, err := myparser.New().Parse(text, "", "")
	f := &facts{data: len(statements) > 0}
	for _, st := range statements {
		switch st.(type) {
		case *myast.SelectStmt, *myast.SetOprStmt:
			f.query = len(statements) == 1
		case *myast.InsertStmt, *myast.UpdateStmt, *myast.DeleteStmt:
		default:
			f.data = false
		}
		st.Accept(&mysqlVisitor{facts: f})
	}
	return f, err
}

type mysqlVisitor struct {
	*facts
	// aliases are the list that starts a DELETE from several tables.
	aliases []*myast.TableName
}

func (v *mysqlVisitor) Leave(n myast.Node) (myast.Node, bool) { return n, true }

func (v *mysqlVisitor) Enter(node myast.Node) (myast.Node, bool) {
	switch n := node.(type) {
	case *myast.TableName:
		if !slices.Contains(v.aliases, n) {
			v.tables = append(v.tables, name{Schema: n.Schema.O, Name: n.Name.O})
		}
	case *myast.CommonTableExpression:
		v.ctes = append(v.ctes, n.Name.O)
	case *myast.FuncCallExpr:
		v.calls = append(v.calls, name{Schema: n.Schema.O, Name: n.FnName.O})
		// The argument of these is a sequence, which the parser reports as a table.
		return node, slices.Contains([]string{"nextval", "lastval", "setval"}, n.FnName.L)
	case *myast.SelectStmt:
		if n.LockInfo != nil && n.LockInfo.LockType != myast.SelectLockNone {
			v.locks, v.aliases = true, append(v.aliases, n.LockInfo.Tables...)
		}
	case *myast.InsertStmt:
		v.write(n.Table.TableRefs)
	case *myast.UpdateStmt:
		v.write(n.TableRefs.TableRefs)
	case *myast.DeleteStmt:
		if v.write(n.TableRefs.TableRefs); n.Tables != nil {
			v.aliases = append(v.aliases, n.Tables.Tables...)
		}
	}
	return node, false
}

func (v *mysqlVisitor) write(node myast.ResultSetNode) {
	v.writes = true
	switch n := node.(type) {
	case *myast.Join:
		v.write(n.Left)
		v.write(n.Right)
	case *myast.TableSource:
		v.write(n.Source)
	case *myast.TableName:
		v.targets = append(v.targets, name{Schema: n.Schema.O, Name: n.Name.O})
	}
}

func parsePostgreSQL(text string) (*facts, error) {
	tree, err := oliphant.Parse(text)
	f := &facts{data: len(tree.GetStmts()) > 0}
	for _, raw := range tree.GetStmts() {
		switch st := raw.GetStmt(); {
		case st.GetSelectStmt() != nil:
			f.query = len(tree.GetStmts()) == 1
		case st.GetInsertStmt() == nil && st.GetUpdateStmt() == nil && st.GetDeleteStmt() == nil && st.GetMergeStmt() == nil:
			f.data = false
		}
		f.visitPostgreSQL(raw.ProtoReflect())
	}
	return f, err
}

func (f *facts) visitPostgreSQL(m protoreflect.Message) {
	relation := func(r *pgast.RangeVar) name { return name{Schema: r.GetSchemaname(), Name: r.GetRelname()} }
	switch n := m.Interface().(type) {
	case *pgast.RangeVar:
		f.tables = append(f.tables, relation(n))
	case *pgast.CommonTableExpr:
		f.ctes = append(f.ctes, n.GetCtename())
	case *pgast.FuncCall:
		var called name
		for _, part := range n.GetFuncname() {
			called = name{Schema: called.Name, Name: part.GetString_().GetSval()}
		}
		f.calls = append(f.calls, called)
	case *pgast.LockingClause:
		f.locks = true
		return
	case *pgast.IntoClause:
		f.query = false
		return
	case *pgast.InsertStmt, *pgast.UpdateStmt, *pgast.DeleteStmt, *pgast.MergeStmt:
		f.writes = true
		f.targets = append(f.targets, relation(n.(interface{ GetRelation() *pgast.RangeVar }).GetRelation()))
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range v.List().Len() {
				f.visitPostgreSQL(v.List().Get(i).Message())
			}
		default:
			f.visitPostgreSQL(v.Message())
		}
		return true
	})
}

func parseSQLite(text string) (*facts, error) {
	statements, err := liteparser.ParseString(text)
	f := &facts{data: len(statements) > 0}
	for _, st := range statements {
		switch st.(type) {
		case *liteast.SelectStmt:
			f.query = len(statements) == 1
		case *liteast.InsertStmt, *liteast.UpdateStmt, *liteast.DeleteStmt:
		default:
			f.data = false
		}
		f.visitSQLite(st)
	}
	return f, err
}

func (f *facts) visitSQLite(node liteast.Node) {
	add := func(list *[]name, q *liteast.QualifiedName) {
		if q == nil {
			return
		}
		n := name{Name: q.Name.Name}
		if q.Schema != nil {
			n.Schema = q.Schema.Name
		}
		*list = append(*list, n)
	}
	write := func(q *liteast.QualifiedName) {
		f.writes = true
		add(&f.targets, q)
		add(&f.tables, q)
	}
	source := func(q *liteast.QualifiedName, hasArgs bool) {
		if hasArgs {
			add(&f.calls, q)
		} else {
			add(&f.tables, q)
		}
	}
	switch n := node.(type) {
	case *liteast.TableRef:
		source(n.Name, n.HasArgs)
	case *liteast.InExpr:
		source(n.Table, n.HasArgs)
	case *liteast.CTE:
		f.ctes = append(f.ctes, n.Name.Name)
	case *liteast.FuncCall:
		f.calls = append(f.calls, name{Name: n.Name.Name})
	case *liteast.InsertStmt:
		write(n.Table)
	case *liteast.UpdateStmt:
		write(n.Table)
	case *liteast.DeleteStmt:
		write(n.Table)
	}
	for _, child := range node.Children() {
		f.visitSQLite(child)
	}
}

// mysqlSyntax has what the MySQL parser reports as a function although it is a reserved word or an operator,
// or renames.
var mysqlSyntax = strings.Fields(`char_func convert current_date current_time current_timestamp current_user
	current_role date_add date_sub dateliteral default_func if insert_func interval json_memberof left localtime
	localtimestamp mod nextval lastval repeat replace right timeliteral timestampliteral utc_date utc_time utc_timestamp
	json_extract json_unquote`)

// builtIn reports whether a parser's call stands for syntax that no user's routine can replace.
func builtIn(n name, family sql.Family) bool {
	switch family {
	case sql.MySQL:
		return n.Schema == "" && slices.Contains(mysqlSyntax, strings.ToLower(strings.TrimPrefix(n.Name, "'tidb`.(")))
	case sql.PostgreSQL:
		return n.Schema == "pg_catalog"
	}
	return false
}
