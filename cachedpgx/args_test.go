package cachedpgx

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

type (
	status   string
	UUID     [16]byte
	stringer int
	valuer   string
	marshals int
	cycle    []cycle
)

func (*status) Scan(any) error                 { return nil }
func (u UUID) Value() (driver.Value, error)    { return u[:], nil }
func (stringer) String() string                { return "" }
func (valuer) Value() (driver.Value, error)    { return nil, nil }
func (*marshals) MarshalJSON() ([]byte, error) { return nil, nil }

func TestDifferentArgumentsHaveDifferentKeys(t *testing.T) {
	instant := time.Unix(1e9, 0).UTC()
	args := func() []any {
		return []any{
			1, 2, int32(1), uint8(1), float32(0), float32(math.Copysign(0, -1)), time.Duration(1), status("a"),
			new(1), new(2), (*int)(nil), new(new(1)), new("a"), new(true), new(false),
			new(instant), new(instant.Add(1)), new(instant.In(time.FixedZone("UTC", 60))),
			[]int(nil), []int{}, []int{0}, []int64{0}, []string{"ab", ""}, []string{"a", "b"}, []*string{nil}, []*string{new("")},
			[][]byte{nil}, [][]byte{{}}, [][]int{{1}, {}}, [][]int{{}, {1}}, []any{1}, []any{"1"}, []any{nil}, json.RawMessage("1"),
			[16]byte{1}, UUID{1}, UUID{2}, []UUID{{1}},
			sql.NullString{}, sql.NullString{Valid: true}, sql.Null[int]{V: 1, Valid: true}, sql.NullTime{Time: instant, Valid: true},
			pgtype.Text{}, pgtype.UUID{Valid: true}, pgtype.Date{InfinityModifier: pgtype.Infinity}, pgtype.Date{}, pgtype.Interval{Days: 1},
			pgtype.Numeric{}, pgtype.Numeric{Int: big.NewInt(1)}, pgtype.Numeric{Int: big.NewInt(-1)}, pgtype.FlatArray[int]{0},
			pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
		}
	}
	first, second := args(), args()
	for i, a := range first {
		key, ok := pgxDialect{}.AppendArg(nil, a)
		if !ok {
			t.Errorf("%#v is refused", a)
			continue
		}
		for j, b := range second {
			// No key may start another, or the next argument could make up the difference.
			if other, _ := (pgxDialect{}).AppendArg(nil, b); strings.HasPrefix(string(other), string(key)) != (i == j) {
				t.Errorf("%#v has key %q, and %#v has %q", a, key, b, other)
			}
		}
	}
}

func TestUnknownArgumentsAndClocksAreRefused(t *testing.T) {
	loop := []any{nil, nil}
	loop[0], loop[1] = loop, loop
	for i, arg := range []any{
		pgx.NamedArgs{}, pgx.QueryResultFormatsByOID{}, pgx.QueryResultFormats{1}, map[string]string{}, struct{ A int }{}, complex(1, 1),
		stringer(1), valuer(""), new(valuer("")), []marshals{1}, []any{valuer("")}, sql.Null[valuer]{}, sql.Out{}, cycle{}, loop,
		new("now"), []string{"a", "Today"}, status("now"), sql.NullString{String: "tomorrow"}, pgtype.Text{String: "now"}, []any{"now"},
	} {
		if _, ok := (pgxDialect{}).AppendArg(nil, arg); ok {
			t.Errorf("argument %d, a %T, is accepted", i, arg)
		}
	}
}
