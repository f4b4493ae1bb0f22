package postgres

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
)

// unboundedBuiltIns matches the built-ins that run SQL of the caller's choice, or change every session's
// settings. Go and the server read the pattern alike.
const unboundedBuiltIns = `^(?:query|cursor|table|schema|database)_to_xml|^(?:ts_stat|ts_rewrite|pg_reload_conf)$`

var (
	unboundedBuiltIn = regexp.MustCompile(unboundedBuiltIns)

	// pureStableBuiltIns are STABLE only because they follow the session's key or the definition of a type.
	// age is not among them: with one argument it counts from today.
	pureStableBuiltIns = strings.Fields(`
		date time timestamp timestamptz timezone date_part date_trunc date_add date_subtract extract
		make_timestamptz overlaps generate_series to_char to_date to_number to_timestamp money numeric
		concat concat_ws format quote_literal quote_nullable array_to_string anytextcat textanycat length
		convert convert_from convert_to xml xml_is_well_formed enum_first enum_last enum_range pg_typeof
		to_json to_jsonb row_to_json array_to_json
		json_build_array json_build_object json_populate_record json_populate_recordset json_to_record json_to_recordset
		jsonb_build_array jsonb_build_object jsonb_populate_record jsonb_populate_recordset jsonb_to_record jsonb_to_recordset
		jsonb_path_exists_tz jsonb_path_match_tz jsonb_path_query_tz jsonb_path_query_array_tz jsonb_path_query_first_tz
		to_tsvector json_to_tsvector jsonb_to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery
		ts_headline ts_match_tq ts_match_tt get_current_ts_config current_database current_user session_user`)

	// callLikeSyntax is pure and has no entry in pg_proc. Before version 16 or 17 these are free names, so
	// users' functions that have them count as well.
	callLikeSyntax = strings.Fields(`json_array json_arrayagg json_objectagg json_scalar json_serialize
		json_exists json_query json_value json_table merge_action`)

	// pureStableLibraries are the extensions whose STABLE functions are so for the same reason.
	pureStableLibraries = strings.Fields(`pg_trgm unaccent citext hstore ltree _int btree_gin btree_gist fuzzystrmatch`)

	// harmlessLibraries are the extensions whose VOLATILE functions change no row and no setting.
	harmlessLibraries = strings.Fields(`uuid-ossp pgcrypto pg_uuidv7 pg_stat_statements pg_buffercache pgstattuple
		pg_freespacemap pgrowlocks pg_prewarm pageinspect sslinfo`)
)

func builtInBehaviour(name, volatility string) catalog.Behaviour {
	switch {
	case name == "current_setting":
		return catalog.ReadsSetting
	case name == "set_config":
		return catalog.SetsSession
	case unboundedBuiltIn.MatchString(name):
		return catalog.Anything
	case volatility == "i", volatility == "s" && slices.Contains(pureStableBuiltIns, name):
		return catalog.Pure
	}
	return catalog.Volatile
}

// compiledBehaviour judges a function of an extension, whose code cannot be read, by its library and by
// what it is declared to be.
func compiledBehaviour(file, name, volatility string) catalog.Behaviour {
	library := path.Base(file)
	switch {
	case library == "hstore" && name == "populate_record":
		return catalog.Volatile // it may take the text "now" for a date
	case strings.HasPrefix(library, "postgis") && strings.Contains(name, "transform"):
		return catalog.Volatile // It is declared IMMUTABLE, but reads the table spatial_ref_sys.
	case volatility == "i", volatility == "s" && slices.Contains(pureStableLibraries, library):
		return catalog.Pure
	case library == "pg_trgm" && name == "set_limit":
		return catalog.SetsSession
	case library == "tablefunc", library == "pgxml":
		return catalog.Anything // STABLE, but they run SQL that the caller gives them
	case volatility == "s", slices.Contains(harmlessLibraries, library):
		return catalog.Volatile
	}
	return catalog.Anything
}
