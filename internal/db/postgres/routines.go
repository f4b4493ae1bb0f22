package postgres

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// routinesQuery gives a routineRow for each function behind a name: the name's own overloads, the support
// functions of users' aggregates, and the functions of users' operators. Operators answer from every schema,
// because a symbol is asked for without the schema that OPERATOR(schema.symbol) gives it.
//
// One more row stands for all built-in operators with the symbol, and one for a type with the name, which
// can be called or cast to in order to convert a value.
var routinesQuery = `SELECT r || jsonb_build_object('asked', asked, 'quoting', quoting)
FROM (SELECT ` + quotingColumn + `) settings, ` + askedNames + `
JOIN pg_namespace n ON n.nspname = asked."Schema", LATERAL (
	SELECT to_jsonb(f) FROM (
		SELECT oid, true FROM pg_proc WHERE proname = asked."Name" AND pronamespace = n.oid
		UNION ALL
		SELECT unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[]), false
		FROM pg_proc JOIN pg_aggregate ON aggfnoid = oid WHERE proname = asked."Name" AND pronamespace = n.oid AND oid >= ` + firstUserOID + `
		UNION ALL
		SELECT oprcode::oid, false FROM pg_operator WHERE oprname = asked."Name" AND oid >= ` + firstUserOID + `
	) behind(oid, named) JOIN pg_proc p ON p.oid = behind.oid, LATERAL (SELECT p.oid < ` + firstUserOID + `) origin(builtin), LATERAL (SELECT
		p.proname AS function, p.prokind AS kind, p.provolatile AS volatility, builtin, builtin AND named AS own,
		(SELECT lanname FROM pg_language WHERE oid = p.prolang) AS language,
		named AND p.prokind <> 'p' AND p.pronargs >= 1 AND p.pronargs - p.pronargdefaults <= 1
			AND (NOT builtin OR (SELECT typtype IN ('c', 'p') FROM pg_type WHERE oid = p.proargtypes[0])) AS attribute,
		p.probin AS library, p.proconfig AS config, p.prosecdef AS definer,
		CASE WHEN NOT builtin THEN p.prosrc END AS source,
		CASE WHEN NOT builtin AND p.prosqlbody IS NOT NULL THEN pg_get_function_sqlbody(p.oid) END AS printed,
		CASE WHEN NOT builtin THEN pg_get_expr(p.proargdefaults, 0) END AS defaults,
		CASE WHEN NOT builtin THEN p.proargnames END AS argnames, CASE WHEN NOT builtin THEN p.proargmodes END AS argmodes,
		CASE WHEN NOT builtin THEN ARRAY(SELECT ` + builtInType("arg") + `
			FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[])) arg) END AS argtypes,
		NOT builtin AND EXISTS (SELECT FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]) || p.prorettype) passed(oid)
			JOIN pg_type t USING (oid), LATERAL ` + typeCodeOf("t.oid") + ` types
			WHERE types.temporal OR t.typname ~ '^any' OR t.typname = 'record' AND p.proallargtypes IS NULL) AS passesdates,
		CASE WHEN p.prosecdef OR p.proconfig IS NOT NULL THEN
			EXISTS (SELECT FROM pg_roles JOIN pg_namespace ON nspname = rolname) END AS roleschemas) f
	UNION ALL
	SELECT '{"kind": "operator", "own": true}' WHERE n.nspname = 'pg_catalog'
		AND EXISTS (SELECT FROM pg_operator WHERE oprname = asked."Name" AND oid < ` + firstUserOID + `)
	UNION ALL
	SELECT to_jsonb(types) || jsonb_build_object('kind', 'type', 'own', t.oid < ` + firstUserOID + `, 'rowtype', t.typrelid <> 0)
	FROM pg_type t, LATERAL ` + typeCodeOf("t.oid") + ` types
	WHERE t.typname = asked."Name" AND t.typnamespace = n.oid AND (t.typrelid = 0 OR types.temporal)
) found(r)`

type routineRow struct {
	Asked    catalog.Name
	Function string
	Kind     string // pg_proc.prokind, "operator" or "type"
	// BuiltIn is set if the function came with the server, and Own if it also did so under the name asked for.
	BuiltIn, Own         bool
	Volatility, Language string
	Attribute, Definer   bool
	Library              string
	Config               []string
	Quoting              quoting
	// Source is a body kept as text, Printed one that the server keeps parsed.
	Source, Printed, Defaults string
	// RoleSchemas is set if "$user" in a search path can stand for a schema.
	RoleSchemas bool
	// ArgNames and ArgModes may be empty. PassesDates is set if a parameter or the result may have a date in it.
	ArgNames, ArgModes, ArgTypes []string
	PassesDates                  bool
	// RowType is set for the type of a relation's rows, which cannot be called.
	RowType bool
	typeCode
}

// Routines implements [catalog.Source].
func (l *Link) Routines(ctx context.Context, names []catalog.Name) ([]*catalog.Routine, error) {
	rows, err := describe[routineRow](ctx, l, routinesQuery, slices.DeleteFunc(slices.Clone(names), isServerCode))
	if err != nil {
		return nil, err
	}
	routines, err := l.serverCode(ctx, names)
	for _, name := range names {
		if name.Schema == "pg_catalog" && slices.Contains(callLikeSyntax, name.Name) {
			routines = append(routines, &catalog.Routine{Name: name, BuiltIn: true})
		}
	}
	for i := range rows {
		row := &rows[i]
		routine := &catalog.Routine{
			Name: row.Asked, Behaviour: row.behaviour(), BuiltIn: row.Own, Attribute: row.Attribute,
			Declared: row.Volatility != "v", Temporal: row.Temporal,
			// ReadOnly stays unset: a STABLE function may not write, but may call one that does.
		}
		if routine.Behaviour == catalog.AsWritten {
			routine.Body = row.body()
			routine.Body.Variables = row.parameters()
		}
		routines = append(routines, routine)

		if extra := row.implicitCode(); extra != "" {
			routines = append(routines, &catalog.Routine{
				Name: row.Asked, Behaviour: catalog.AsWritten, Body: row.Quoting.printed(extra),
				Attribute: row.Attribute || row.Temporal, Declared: true,
			})
		}
	}
	return routines, err
}

// implicitCode does what a call may do besides running the body. It counts as one more overload.
func (r *routineRow) implicitCode() string {
	if r.RowType {
		return ""
	}
	var script []string
	if query := r.query(); query != "" {
		script = append(script, query)
	}
	if r.Defaults != "" {
		script = append(script, "SELECT "+r.Defaults)
	}
	// A user's type can be called with any text, and PL/pgSQL converts any that it assigns or returns.
	usersType := r.Temporal && !r.Own
	convertsDates := r.PassesDates && r.Language == "plpgsql"
	if usersType || convertsDates {
		script = append(script, "SELECT (NULL || NULL)::date")
	}
	return strings.Join(script, "; ")
}

// parameters lists the routine's inputs, each by its number and by its name.
func (r *routineRow) parameters() (list []catalog.Column) {
	number := 0
	for i, typeName := range r.ArgTypes {
		if i < len(r.ArgModes) && (r.ArgModes[i] == "o" || r.ArgModes[i] == "t") {
			continue
		}
		number++
		list = append(list, catalog.Column{Name: "$" + strconv.Itoa(number), Temporal: isTemporal(typeName)})
		if i < len(r.ArgNames) {
			list = append(list, catalog.Column{Name: r.ArgNames[i], Temporal: isTemporal(typeName)})
		}
	}
	return list
}

func (r *routineRow) behaviour() catalog.Behaviour {
	switch {
	case r.Kind == "type" && r.Own && strings.HasPrefix(r.Asked.Name, "reg"):
		return catalog.Volatile // regclass and its kin look in the catalog
	case r.Kind == "type", r.Kind == "operator", r.Kind == "a":
		return catalog.Pure
	case r.BuiltIn:
		return builtInBehaviour(r.Function, r.Volatility)
	case r.Language == "c", r.Language == "internal":
		return compiledBehaviour(r.Library, r.Function, r.Volatility)
	}
	return catalog.AsWritten
}

func (r *routineRow) body() catalog.Code {
	if r.Printed != "" {
		return r.Quoting.printed(r.Printed)
	}
	code := catalog.Code{Text: r.Source, Syntax: r.Quoting.syntax()}
	// Under another role "$user" is another schema, so the caller's path says little.
	followsRole := r.Definer
	var path string
	for _, setting := range r.Config {
		name, value, _ := strings.Cut(setting, "=")
		switch name {
		case "search_path":
			code.Path = parsePath(value)
			path = value
		case "role", "session_authorization":
			followsRole = true
		case "standard_conforming_strings":
			code.Hidden = strings.Contains(r.Source, `\`)
		}
	}
	if code.Path != nil {
		followsRole = strings.Contains(path, "$user")
	}
	pathUnknown := followsRole && r.RoleSchemas
	otherLanguage := r.Language != "sql" && r.Language != "plpgsql"
	if code.Hidden || pathUnknown || otherLanguage {
		return catalog.Code{Hidden: true}
	}
	return code
}

var pathElement = regexp.MustCompile(`"((?:[^"]|"")*)"|[^\s,]+`)

// parsePath reads a value of search_path into the lasting schemas that it has the server search.
func parsePath(value string) []string {
	var path []string
	for _, match := range pathElement.FindAllStringSubmatch(value, -1) {
		schema := strings.ReplaceAll(match[1], `""`, `"`)
		if match[0][0] != '"' {
			schema = sql.Lower(match[0])
		}
		if schema != "" && schema != "$user" && !isTempSchema(schema) {
			path = append(path, schema)
		}
	}
	if !slices.Contains(path, "pg_catalog") {
		path = slices.Insert(path, 0, "pg_catalog")
	}
	return path
}
