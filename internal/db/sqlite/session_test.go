package sqlite

// The tests that need a whole driver are in cachedsqlite.

import (
	"slices"
	"strings"
	"testing"

	inner "modernc.org/sqlite"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// otherPragmas need no place among keyPragmas.
var otherPragmas = map[string]string{
	"reach the session in another way": "case_sensitive_like locking_mode writable_schema",
	"report or act, and set nothing": `collation_list compile_options data_version database_list foreign_key_check
		foreign_key_list freelist_count function_list incremental_vacuum index_info index_list index_xinfo integrity_check
		module_list optimize page_count pragma_list quick_check shrink_memory table_info table_list table_xinfo wal_checkpoint`,
	"belong to the file, and not to a session": `application_id auto_vacuum default_cache_size encoding journal_mode page_size
		schema_version user_version`,
	"bear only on writes": `analysis_limit checkpoint_fullfsync count_changes defer_foreign_keys foreign_keys fullfsync
		ignore_check_constraints journal_size_limit legacy_alter_table max_page_count query_only recursive_triggers
		secure_delete synchronous wal_autocheckpoint`,
	"bear only on time and memory": `busy_timeout cache_size cache_spill data_store_directory hard_heap_limit lock_proxy_file
		mmap_size soft_heap_limit temp_store temp_store_directory`,
	"bear only on sqlite3_exec": "empty_result_callbacks",
}

func TestEveryPragmaIsInTheKeyOrLeavesResultsAlone(t *testing.T) {
	conn := testenv.Must(new(inner.Driver).Open(":memory:"))
	defer conn.Close()
	judged := slices.Clone(keyPragmas)
	for _, names := range otherPragmas {
		judged = append(judged, strings.Fields(names)...)
	}
	pragmas := testenv.Must(query(dialect.LinkDefaults{Dialled: conn}, "PRAGMA pragma_list"))
	if len(pragmas) < len(keyPragmas) {
		t.Fatalf("SQLite lists only %v", pragmas)
	}
	for _, row := range pragmas {
		if !slices.Contains(judged, row[0]) {
			t.Errorf("PRAGMA %s is new: add it to keyPragmas if it can change a result", row[0])
		}
	}
}
