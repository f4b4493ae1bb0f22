package cachedpgx

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

var _ dialect.Scanner = pgxDialect{}

var (
	// nativeTypes remembers the result of isNative for each reflect.Type.
	nativeTypes sync.Map
	// defaultMaps holds type maps as a new connection has them. A map is not safe for concurrent use.
	defaultMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

	// decodedTypes are those that pgx asks for in binary, where its mode allows, and hands on as Go values.
	// All others reach us as the server's text.
	decodedTypes = []uint32{
		pgtype.BoolOID, pgtype.ByteaOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID,
		pgtype.OIDOID, pgtype.CIDOID, pgtype.XIDOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID,
	}
)

func (pgxDialect) Native(dest any) bool {
	// This runs for every cell, and the commonest destinations need no look-up.
	switch dest := dest.(type) {
	case *string:
		return dest == nil
	case *int64:
		return dest == nil
	case *int:
		return dest == nil
	case *float64:
		return dest == nil
	case *bool:
		return dest == nil
	case *time.Time:
		return dest == nil
	case *any:
		return dest == nil
	}
	if checkDestination(dest) != nil {
		return true
	}
	t := reflect.TypeOf(dest)
	native, ok := nativeTypes.Load(t)
	if !ok {
		native, _ = nativeTypes.LoadOrStore(t, isNative(t))
	}
	return native.(bool)
}

// checkDestination refuses what pgx refuses before it looks at the column, in the same words.
func checkDestination(dest any) error {
	switch v := reflect.ValueOf(dest); {
	case dest == nil:
		return errors.New("destination not a pointer")
	case v.Kind() == reflect.Pointer && v.IsNil():
		return errors.New("destination pointer is nil")
	}
	return nil
}

// isNative reports whether pgx keeps a destination from database/sql, to which it leaves Scanners, scalars,
// bytes and times behind any number of pointers.
func isNative(t reflect.Type) bool {
	for seen := map[reflect.Type]bool{}; !seen[t]; t = t.Elem() {
		seen[t] = true
		switch {
		case t.Implements(reflect.TypeFor[sql.Scanner]()):
			return false
		case t.Implements(reflect.TypeFor[pgtype.ArraySetter]()), t.Implements(reflect.TypeFor[pgtype.BytesScanner]()):
			return true
		}
		switch t.Kind() {
		case reflect.Pointer:
		case reflect.Slice:
			return t.Elem().Kind() != reflect.Uint8
		case reflect.Struct:
			return !t.ConvertibleTo(reflect.TypeFor[time.Time]())
		case reflect.Array, reflect.Map, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128,
			reflect.Uintptr, reflect.UnsafePointer:
			return true
		default:
			return false
		}
	}
	return true
}

func (pgxDialect) Scan(connect func(dial bool) (dialect.Link, error), column *codec.Column, value driver.Value, dest any) error {
	if err := checkDestination(dest); err != nil {
		return err
	}
	types := defaultMaps.Get().(*pgtype.Map)
	defer defaultMaps.Put(types)
	// A connection whose hooks can replace codecs has always been dialled.
	dialled, _ := connect(false)
	if l, ok := dialled.(*link); ok && l.pgx != nil {
		types = l.pgx.TypeMap()
	}
	oid, known := typeOID(types, column.DatabaseType)
	format := int16(pgtype.TextFormatCode)

	decoded := slices.Contains(decodedTypes, oid)
	if !known || decoded {
		l, err := connect(true)
		if err != nil {
			return err
		}
		conn := l.(*link).pgx
		if conn != nil && !known {
			types = conn.TypeMap()
			oid, known = registeredOID(types, column.DatabaseType)
		}
		if !known {
			return fmt.Errorf("cannot scan %s into %T: the connection does not show such a type", column.DatabaseType, dest)
		}
		if decoded && asksForBinary(conn) {
			format = pgtype.BinaryFormatCode
		}
	}
	src, err := wireBytes(types, oid, format, value)
	if err != nil {
		return err
	}
	return types.Scan(oid, format, src, dest)
}

func asksForBinary(conn *pgx.Conn) bool {
	if conn == nil {
		return true
	}
	mode := conn.Config().DefaultQueryExecMode
	return mode != pgx.QueryExecModeExec && mode != pgx.QueryExecModeSimpleProtocol
}

// typeOID undoes ColumnTypeDatabaseTypeName, which gives the name of a type in upper case, or the OID of one
// that the connection does not know.
func typeOID(types *pgtype.Map, name string) (uint32, bool) {
	if t, ok := types.TypeForName(strings.ToLower(name)); ok {
		return t.OID, true
	}
	oid, err := strconv.ParseUint(name, 10, 32)
	return uint32(oid), err == nil
}

// registeredOID is typeOID for the types that a user registered, whose names may have capitals. A map does
// not list its names, so those are read by reflection. If they are out of reach, the scan fails with an error.
func registeredOID(types *pgtype.Map, name string) (uint32, bool) {
	if oid, ok := typeOID(types, name); ok {
		return oid, true
	}
	if names := dialect.PrivateField(reflect.ValueOf(types), "nameToType"); names.Kind() == reflect.Map {
		for _, key := range names.MapKeys() {
			if t, ok := types.TypeForName(key.String()); ok && strings.ToUpper(t.Name) == name {
				return t.OID, true
			}
		}
	}
	return 0, false
}

// wireBytes gives a value back the form in which the server sent it, in memory that the caller may keep.
func wireBytes(types *pgtype.Map, oid uint32, format int16, value driver.Value) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return nil, nil
	case []byte:
		if oid != pgtype.ByteaOID {
			return bytes.Clone(v), nil
		}
	case float64:
		if oid == pgtype.Float4OID && format == pgtype.TextFormatCode {
			return strconv.AppendFloat(nil, v, 'g', -1, 32), nil
		}
	case string:
		if format == pgtype.TextFormatCode {
			return []byte(v), nil
		}
		// Among the decoded types, only an infinite date or time is a string.
		infinity := pgtype.Infinity
		if strings.HasPrefix(v, "-") {
			infinity = pgtype.NegativeInfinity
		}
		switch oid {
		case pgtype.DateOID:
			value = pgtype.Date{InfinityModifier: infinity, Valid: true}
		case pgtype.TimestampOID:
			value = pgtype.Timestamp{InfinityModifier: infinity, Valid: true}
		default:
			value = pgtype.Timestamptz{InfinityModifier: infinity, Valid: true}
		}
	}
	return types.Encode(oid, format, value, []byte{})
}
