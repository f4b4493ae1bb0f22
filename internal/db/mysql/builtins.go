package mysql

import (
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
)

// builtIn returns the behaviour of the server's own function with a name in lower case. A name that the server
// lacks must stay unknown, because a loadable function can take it.
func (s *server) builtIn(name string) (catalog.Behaviour, bool) {
	pure, volatile := pureOnMySQL, volatileOnMySQL
	if s.mariaDB {
		pure, volatile = pureOnMariaDB, volatileOnMariaDB
	}
	if pureOnBoth[name] || pure[name] {
		return catalog.Pure, true
	}
	return catalog.Volatile, volatileOnBoth[name] || volatile[name]
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// volatileOnBoth has the functions that write no table, yet may answer differently each time. USER() is here so
// that keys need not differ by client host, DEFAULT() because a default can be the clock, and MATCH because
// relevance follows statistics that the server refreshes when it likes. CONVERT_TZ and ST_TRANSFORM read the
// server's own tables of time zones and coordinate systems, whose changes the cache cannot follow.
var volatileOnBoth = setOf(`
	curdate current_date current_time current_timestamp curtime localtime localtimestamp now sysdate
	utc_date utc_time utc_timestamp rand random_bytes uuid uuid_short
	get_lock is_free_lock is_used_lock release_lock release_all_locks sleep benchmark master_pos_wait
	found_rows row_count last_insert_id connection_id user session_user system_user default load_file match against
	convert_tz`)

var volatileOnMariaDB = setOf(`
	nextval lastval setval rownum sys_guid encrypt des_encrypt des_decrypt password old_password
	master_gtid_wait binlog_gtid_pos wsrep_last_seen_gtid wsrep_last_written_gtid wsrep_sync_wait_upto_gtid`)

var volatileOnMySQL = setOf(`
	roles_graphml validate_password_strength source_pos_wait wait_for_executed_gtid_set
	ps_current_thread_id ps_thread_id st_transform`)

// pureOnBoth includes what depends only on the session's key, such as CURRENT_USER and FROM_UNIXTIME.
// UNIX_TIMESTAMP without an argument is caught from the text.
var pureOnBoth = setOf(`
	avg bit_and bit_or bit_xor count group_concat json_arrayagg json_objectagg max min
	std stddev stddev_pop stddev_samp sum var_pop var_samp variance
	cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

	cast coalesce convert greatest if ifnull interval isnull least name_const nullif row values
	charset coercibility collation current_role current_user database schema version

	abs acos asin atan atan2 bit_count ceil ceiling conv cos cot crc32 degrees exp floor ln log log10 log2 mod pi
	pow power radians round sign sin sqrt tan truncate

	ascii bin bit_length char char_length character_length concat concat_ws elt export_set field find_in_set format
	from_base64 hex insert instr lcase left length locate lower lpad ltrim make_set mid oct octet_length ord position
	quote regexp_instr regexp_replace regexp_substr repeat replace reverse right rpad rtrim soundex space strcmp
	substr substring substring_index to_base64 trim ucase unhex upper weight_string extractvalue updatexml

	adddate addtime date date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear
	extract from_days from_unixtime get_format hour last_day makedate maketime microsecond minute month monthname
	period_add period_diff quarter sec_to_time second str_to_date subdate subtime time time_format time_to_sec
	timediff timestamp timestampadd timestampdiff to_days to_seconds unix_timestamp week weekday weekofyear year
	yearweek

	aes_decrypt aes_encrypt compress md5 sha sha1 sha2 uncompress uncompressed_length
	inet_aton inet_ntoa inet6_aton inet6_ntoa is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6

	json_array json_array_append json_array_insert json_contains json_contains_path json_depth json_extract
	json_insert json_keys json_length json_merge json_merge_patch json_merge_preserve json_object json_overlaps
	json_pretty json_quote json_remove json_replace json_search json_set json_table json_type json_unquote
	json_valid json_value

	geometrycollection linestring multilinestring multipoint multipolygon point polygon
	mbrcontains mbrdisjoint mbrequals mbrintersects mbroverlaps mbrtouches mbrwithin
	st_area st_asbinary st_asgeojson st_astext st_aswkb st_aswkt st_buffer st_centroid st_contains st_convexhull
	st_crosses st_difference st_dimension st_disjoint st_distance st_distance_sphere st_endpoint st_envelope
	st_equals st_exteriorring st_geomcollfromtext st_geomcollfromwkb st_geometrycollectionfromtext
	st_geometrycollectionfromwkb st_geometryfromtext st_geometryfromwkb st_geometryn st_geometrytype
	st_geomfromgeojson st_geomfromtext st_geomfromwkb st_interiorringn st_intersection st_intersects st_isclosed
	st_isempty st_issimple st_length st_linefromtext st_linefromwkb st_linestringfromtext st_linestringfromwkb
	st_mlinefromtext st_mlinefromwkb st_mpointfromtext st_mpointfromwkb st_mpolyfromtext st_mpolyfromwkb
	st_multilinestringfromtext st_multilinestringfromwkb st_multipointfromtext st_multipointfromwkb
	st_multipolygonfromtext st_multipolygonfromwkb st_numgeometries st_numinteriorrings st_numpoints st_overlaps
	st_pointfromtext st_pointfromwkb st_pointn st_polyfromtext st_polyfromwkb st_polygonfromtext st_polygonfromwkb
	st_srid st_startpoint st_symdifference st_touches st_union st_within st_x st_y`)

var pureOnMariaDB = setOf(`
	median percentile_cont percentile_disc value nvl nvl2 decode_oracle add_months to_char
	chr crc32c lengthb natural_sort_key sformat encode decode
	column_add column_check column_create column_delete column_exists column_get column_json column_list
	json_compact json_detailed json_equals json_exists json_loose json_normalize json_query
	area asbinary astext aswkb aswkt boundary buffer centroid contains convexhull crosses dimension disjoint endpoint
	envelope equals exteriorring geometryfromtext geometryfromwkb geometryn geometrytype geomfromtext geomfromwkb
	glength interiorringn intersects isclosed isempty isring issimple linefromtext linefromwkb mbrequal numgeometries
	numinteriorrings numpoints overlaps pointfromtext pointfromwkb pointn pointonsurface polyfromtext polyfromwkb
	polygonfromtext polygonfromwkb srid startpoint touches within x y
	st_boundary st_isring st_pointonsurface st_relate`)

var pureOnMySQL = setOf(`
	any_value grouping regexp_like bin_to_uuid is_uuid uuid_to_bin format_bytes format_pico_time
	gtid_subset gtid_subtract icu_version statement_digest statement_digest_text
	json_schema_valid json_schema_validation_report json_storage_size
	geomcollection mbrcoveredby mbrcovers st_buffer_strategy st_collect st_frechetdistance st_geohash
	st_hausdorffdistance st_isvalid st_latfromgeohash st_latitude st_lineinterpolatepoint st_lineinterpolatepoints
	st_longfromgeohash st_longitude st_makeenvelope st_numinteriorring st_pointatdistance st_pointfromgeohash
	st_simplify st_swapxy st_validate`)
