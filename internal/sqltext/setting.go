package sqltext

import (
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

var (
	// namingSettings change how text is lexed, what names resolve to or which triggers fire.
	namingSettings = setOf(`all authorization backslash_quote char character character_set_client
		character_set_connection charset client_encoding collation_connection foreign_key_checks names old_mode role
		row_security schema search_path session_authorization session_replication_role sql_mode
		standard_conforming_strings`)
	// transactionSettings change the transaction in progress, or the next one.
	transactionSettings = setOf(`transaction transaction_deferrable transaction_isolation transaction_read_only
		tx_isolation tx_read_only`)

	// queryPragmas take an argument and change no row and no setting.
	queryPragmas = setOf(`foreign_key_check foreign_key_list incremental_vacuum index_info index_list index_xinfo
		integrity_check optimize quick_check table_info table_list table_xinfo wal_checkpoint`)
	// connectionPragmas set something that only their own connection sees.
	connectionPragmas = setOf(`analysis_limit automatic_index busy_timeout cache_size cache_spill case_sensitive_like
		cell_size_check checkpoint_fullfsync count_changes defer_foreign_keys foreign_keys full_column_names fullfsync
		hard_heap_limit ignore_check_constraints journal_size_limit legacy_alter_table max_page_count
		mmap_size query_only read_uncommitted recursive_triggers reverse_unordered_selects secure_delete
		short_column_names soft_heap_limit synchronous threads trusted_schema wal_autocheckpoint`)
)

// settingName reads a dotted name, and returns it in lower case.
func (a *analyzer) settingName() Name {
	if !a.atName() {
		a.fail()
		return Name{}
	}
	c := a.chain()
	name := c.name()
	return Name{Lower(name.Schema), Lower(name.Name)}
}

func settingEffects(name string) Effects {
	if namingSettings[name] {
		return Settings | Naming
	}
	return Settings
}

func (a *analyzer) postgresSet() {
	scoped := a.next.word != "." && a.next.word != "=" && a.next.word != "to"
	if scoped && a.tok.is("constraints") {
		a.skipTo()
		return
	}
	a.postgresSetting(scoped && a.accept("local"))
}

// postgresSetting reads the rest of SET or RESET.
func (a *analyzer) postgresSetting(local bool) {
	for a.tok.is("session") && a.next.word != "." {
		a.advance()
	}
	switch name := a.settingName(); {
	case name.Schema == "" && transactionSettings[name.Name]:
		a.tx = TxUnclear
	case name.Schema != "":
		a.effects |= Settings
		a.lasting = a.lasting || !local
	default:
		a.effects |= settingEffects(name.Name)
		a.lasting = a.lasting || !local
	}
	a.skipTo()
}

func (a *analyzer) mysqlSet() {
	for more := true; more; more = a.accept(",") {
		if !a.mysqlAssignee() {
			a.skipTo()
			break
		}
		a.expression(",")
	}
}

// mysqlAssignee reads the left side of one assignment, and reports whether others may follow.
func (a *analyzer) mysqlAssignee() bool {
	if a.tok.Kind == Variable {
		text, system := strings.CutPrefix(Lower(a.tok.Text), "@@")
		scope, name, scoped := strings.Cut(text, ".")
		a.variable()
		a.advance()
		switch {
		case !system:
		case strings.ContainsAny(text, "`'\"") || !a.tok.is("=", ":="), scoped && scope != "session" && scope != "local":
			a.fail()
		case scoped:
			a.mysqlSetting(name)
		default:
			if a.mysqlSetting(text); transactionSettings[text] {
				a.effects |= NextTx
			}
		}
		return true
	}
	assigns := a.next.is("=", ":=", ".")
	if a.code && assigns && a.atName() && (a.next.word == "." || a.isLocal()) {
		a.chain()
		return true
	}
	if a.tok.is("password") || !assigns && a.tok.is("global", "persist", "persist_only", "default", "resource", "statement") {
		a.fail()
	}
	scoped := !assigns && a.accept("session", "local")
	name := a.settingName().Name
	switch {
	case name == "authorization":
		a.fail()
	case name == "transaction" && !scoped:
		a.tx = TxUnclear
		a.effects |= NextTx
	default:
		a.mysqlSetting(name)
	}
	return name != "transaction" && name != "role"
}

func (a *analyzer) mysqlSetting(name string) {
	a.sets(settingEffects(name))
	if transactionSettings[name] || name == "autocommit" {
		a.tx = TxUnclear
	}
}

// setStatement moves past MariaDB's SET STATEMENT name = value FOR. The values are constants.
func (a *analyzer) setStatement() {
	a.volatile(bypass.StatementSetting)
	a.advance()
	for a.tok.word != "for" && !a.atEnd() {
		a.advance()
		if name := a.settingName().Name; namingSettings[name] || !a.skipTo(",", "for") {
			a.fail()
		}
	}
	a.expect("for")
}

func (a *analyzer) pragma() {
	switch name := a.settingName().Name; {
	case a.atEnd(), queryPragmas[name]:
	case connectionPragmas[name]:
		a.sets(Settings | Naming)
	case name == "temp_store":
		a.sets(anyState) // a change drops the temporary tables
	default:
		a.raise(Unknown)
	}
	a.skipTo()
}
