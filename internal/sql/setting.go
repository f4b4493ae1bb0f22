package sql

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
func (p *parser) settingName() Name {
	if !p.atName() {
		p.fail()
		return Name{}
	}
	c := p.chain()
	name := c.name()
	return Name{Lower(name.Schema), Lower(name.Name)}
}

func settingEffects(name string) Effects {
	if namingSettings[name] {
		return Settings | Naming
	}
	return Settings
}

func (p *parser) postgresSet() {
	scoped := p.next.word != "." && p.next.word != "=" && p.next.word != "to"
	if scoped && p.tok.is("constraints") {
		p.skipRest()
		return
	}
	p.postgresSetting(scoped && p.accept("local"))
}

// postgresSetting reads the rest of SET or RESET.
func (p *parser) postgresSetting(local bool) {
	for p.tok.is("session") && p.next.word != "." {
		p.advance()
	}
	name := p.settingName()
	switch {
	case name.Schema == "" && transactionSettings[name.Name]:
		p.tx = TxUnclear
	case name.Schema != "":
		p.effects |= Settings
		p.lasting = p.lasting || !local
	default:
		p.effects |= settingEffects(name.Name)
		p.lasting = p.lasting || !local
	}
	p.skipRest()
}

func (p *parser) mysqlSet() {
	for more := true; more; more = p.accept(",") {
		if !p.mysqlAssignee() {
			p.skipRest()
			break
		}
		p.expressions(",")
	}
}

// mysqlAssignee reads the left side of one assignment, and reports whether others may follow.
func (p *parser) mysqlAssignee() bool {
	if p.tok.Kind == Variable {
		text, system := strings.CutPrefix(Lower(p.tok.Text), "@@")
		scope, name, scoped := strings.Cut(text, ".")
		p.observeVariable()
		p.advance()
		switch {
		case !system:
		case strings.ContainsAny(text, "`'\"") || !p.tok.is("=", ":="), scoped && scope != "session" && scope != "local":
			p.fail()
		case scoped:
			p.mysqlSetting(name)
		default:
			p.mysqlSetting(text)
			if transactionSettings[text] {
				p.effects |= NextTx
			}
		}
		return true
	}
	assigns := p.next.is("=", ":=", ".")
	if p.code && assigns && p.atName() && (p.next.word == "." || p.isLocal()) {
		p.chain()
		return true
	}
	if p.tok.is("password") || !assigns && p.tok.is("global", "persist", "persist_only", "default", "resource", "statement") {
		p.fail()
	}
	scoped := !assigns && p.accept("session", "local")
	name := p.settingName().Name
	switch {
	case name == "authorization":
		p.fail()
	case name == "transaction" && !scoped:
		p.tx = TxUnclear
		p.effects |= NextTx
	default:
		p.mysqlSetting(name)
	}
	return name != "transaction" && name != "role"
}

func (p *parser) mysqlSetting(name string) {
	p.sets(settingEffects(name))
	if transactionSettings[name] || name == "autocommit" {
		p.tx = TxUnclear
	}
}

// setStatement moves past MariaDB's SET STATEMENT name = value FOR. The values are constants.
func (p *parser) setStatement() {
	p.volatile(bypass.StatementSetting)
	p.advance()
	for p.tok.word != "for" && !p.atEnd() {
		p.advance()
		name := p.settingName().Name
		if namingSettings[name] || !p.skipTo(",", "for") {
			p.fail()
		}
	}
	p.expect("for")
}

func (p *parser) pragma() {
	name := p.settingName().Name
	switch {
	case p.atEnd(), queryPragmas[name]:
	case connectionPragmas[name]:
		p.sets(Settings | Naming)
	case name == "temp_store":
		p.sets(UnknownEffects) // A change drops the temporary tables.
	default:
		p.raise(Unknown)
	}
	p.skipRest()
}
