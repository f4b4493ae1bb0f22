package differential

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// A twin plays a script on one database, through the plain or the caching driver.
type twin struct {
	db      *testenv.Database
	handles [pools]*sql.DB
	actors  [actors]actor
	// anonymous takes the names of the database and the account out of errors.
	anonymous *strings.Replacer
}

type runner interface {
	QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error)
	PrepareContext(ctx context.Context, text string) (*sql.Stmt, error)
}

type actor struct {
	runner runner
	conn   *sql.Conn
	tx     *sql.Tx
	// statements has the statements prepared so far, which live through transactions, settings and DDL.
	statements map[string]*sql.Stmt
}

// newTwin creates the schema in a new database. With limited set, the second handle has a least-privilege account.
func newTwin(t testing.TB, s *testenv.Server, schema []statement, limited bool, open func(handle int, db *testenv.Database) *sql.DB) *twin {
	db := s.NewDatabase(t)
	texts := make([]string, len(schema))
	for i, st := range schema {
		texts[i] = st.text
	}
	db.Exec(t, texts...)
	w := &twin{db: db, anonymous: strings.NewReplacer(db.Name, "DATABASE")}
	second := db
	if limited {
		second = db.NewUser(t)
		w.anonymous = strings.NewReplacer(db.Name, "DATABASE", second.User, "ACCOUNT")
	}
	w.handles = [pools]*sql.DB{open(0, db), open(1, second)}
	for i := range w.actors {
		a := &w.actors[i]
		a.runner, a.statements = w.handles[i%pools], map[string]*sql.Stmt{}
		if i < pools {
			continue
		}
		conn, err := w.handles[i%pools].Conn(context.Background())
		if err != nil {
			t.Fatal(err)
		}
		a.runner, a.conn = conn, conn
		t.Cleanup(func() {
			if a.tx != nil {
				_ = a.tx.Rollback() // The script may have ended it as text.
			}
			for _, stmt := range a.statements {
				_ = stmt.Close()
			}
			_ = conn.Close()
		})
	}
	return w
}

// play returns all that a caller can see of a step's outcome, and whether it is an error.
func (w *twin) play(s step) (outcome string, failed bool) {
	a := &w.actors[s.actor]
	outcome, err := a.play(s)
	for range 2 { // once for a statement of ours, once for one that pgx keeps
		if err == nil || !strings.Contains(err.Error(), "cached plan must not change result type") {
			break
		}
		if stmt := a.statements[s.text]; stmt != nil {
			_ = stmt.Close()
			delete(a.statements, s.text)
		}
		outcome, err = a.play(s)
	}
	if err == nil {
		return outcome, false
	}
	// pgx wraps the server's error if it had yet to prepare the text, which depends on earlier hits.
	if unprepared := new(pgconn.PrepareError); errors.As(err, &unprepared) {
		err = unprepared.Unwrap()
	}
	return fmt.Sprintf("%T: %s", err, w.anonymous.Replace(err.Error())), true
}

func (a *actor) play(s step) (_ string, err error) {
	ctx := context.Background()
	switch tx := a.tx; {
	case s.verb == begin:
		a.tx, err = a.conn.BeginTx(ctx, &sql.TxOptions{Isolation: s.level})
		return "", err
	case s.text != "":
	case tx == nil:
		return "", sql.ErrTxDone
	case s.verb == commit:
		a.tx = nil
		return "", tx.Commit()
	default:
		a.tx = nil
		return "", tx.Rollback()
	}

	if s.prepared {
		stmt := a.statements[s.text]
		if stmt == nil {
			if stmt, err = a.runner.PrepareContext(ctx, s.text); err != nil {
				return "", err
			}
			a.statements[s.text] = stmt
		}
		if s.verb == exec {
			return describeResult(stmt.ExecContext(ctx, s.args...))
		}
		rows, err := stmt.QueryContext(ctx, s.args...)
		return describeRows(s, rows, err)
	}
	r := a.runner
	if a.tx != nil {
		r = a.tx
	}
	if s.verb == exec {
		return describeResult(r.ExecContext(ctx, s.text, s.args...))
	}
	rows, err := r.QueryContext(ctx, s.text, s.args...)
	return describeRows(s, rows, err)
}

func describeResult(result sql.Result, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return fmt.Sprint(result.RowsAffected()) + " " + fmt.Sprint(result.LastInsertId()), nil
}

func describeRows(s step, rows *sql.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return "", err
	}
	var header strings.Builder
	values, targets := make([]any, len(types)), make([]any, len(types))
	for i, c := range types {
		targets[i] = &values[i]
		typeName := c.DatabaseTypeName()
		if strings.Trim(typeName, "0123456789") == "" {
			typeName = "" // the OID of an extension's type, which differs between databases
		}
		length, _ := c.Length()
		nullable, _ := c.Nullable()
		precision, scale, _ := c.DecimalSize()
		fmt.Fprintf(&header, "%s %s %v %d %t %d.%d; ", c.Name(), typeName, c.ScanType(), length, nullable, precision, scale)
	}
	var lines []string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return "", err
		}
		var line []byte
		for _, v := range values {
			line = fmt.Appendf(line, "%T(%#[1]v) ", v)
		}
		lines = append(lines, string(line))
	}
	if !strings.Contains(s.text, "ORDER BY") {
		slices.Sort(lines)
	}
	return header.String() + "\n" + strings.Join(lines, "\n"), rows.Err()
}
