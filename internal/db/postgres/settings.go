package postgres

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A session's key has every setting that differs from the server's built-in default, wherever its value came from,
// except for ignoredSettings.
//
// The server lists its own settings and those of the libraries that the session has loaded. Any other name with a dot
// is a placeholder, which it gives only when asked by name. Placeholders matter because an extension's library is
// loaded by the first query that needs it, and then takes its settings from them. Their names are found in the
// connection's parameters, in its statements, in the defaults of its role and database, and in commonPlaceholders.

// ignoredSettings matches those that change no row of a result: labels, logging, limits on time, and what the cache
// follows by other means, which is the search path and the modes of transactions.
var ignoredSettings = regexp.MustCompile(`timeout$|^(log|debug|trace|track|tcp|client_connection|(default_)?transaction)_|` +
	`^(application_name|client_min_messages|synchronous_commit|search_path)$|^(auto_explain|pgaudit|pg_stat_statements)\.`)

// commonPlaceholders are always asked for, since a connector's hook or a function may set them unobserved.
var commonPlaceholders = strings.Fields(`
	pg_trgm.similarity_threshold pg_trgm.word_similarity_threshold pg_trgm.strict_word_similarity_threshold
	hnsw.ef_search hnsw.iterative_scan hnsw.max_scan_tuples hnsw.scan_mem_multiplier
	ivfflat.probes ivfflat.iterative_scan ivfflat.max_probes`)

// settingsColumn gives a settingsRow as JSON. $1 has the names of placeholders, with spaces between them.
// Those that belong to a loaded library are not asked for: the server lists all of its settings but the secret ones,
// and asking for one of those is an error.
const settingsColumn = `(WITH listed AS (SELECT name, setting, boot_val, context FROM pg_catalog.pg_show_all_settings())
SELECT pg_catalog.json_build_object(
	'listed', (SELECT pg_catalog.json_object_agg(name, CASE WHEN changed THEN pg_catalog.current_setting(name) END)
		FROM listed, pg_catalog.textne(pg_catalog.concat(setting), pg_catalog.concat(boot_val)) changed
		WHERE pg_catalog.textregexeq(context, 'user|backend') AND (changed OR pg_catalog.textlike(name, '%.%'))),
	'placeholders', (SELECT pg_catalog.json_object_agg(asked, pg_catalog.current_setting(asked, true))
		FROM pg_catalog.unnest(pg_catalog.string_to_array($1, ' ')) asked, pg_catalog.substring(asked, '^[^.]*[.]') prefix
		WHERE NOT EXISTS (SELECT FROM listed WHERE pg_catalog.starts_with(name, prefix)))))`

// defaultsColumn gives, as JSON, name=value for each dotted name in ALTER ROLE and ALTER DATABASE. The one that
// prevails comes last.
const defaultsColumn = `pg_catalog.array_to_json(ARRAY(SELECT entry FROM pg_catalog.pg_db_role_setting, pg_catalog.unnest(setconfig) entry
		WHERE pg_catalog.textregexeq(entry, '^[^=]*[.]')
			AND (pg_catalog.oideq(setdatabase, 0) OR pg_catalog.oideq(setdatabase, this.oid))
			AND (pg_catalog.oideq(setrole, 0) OR pg_catalog.nameeq(pg_catalog.pg_get_userbyid(setrole), SESSION_USER))
		ORDER BY setrole, setdatabase))`

type settingsRow struct {
	// Listed has the settings that a session can change and that are not at their default. It also has, as nil, those
	// of loaded libraries that are.
	Listed map[string]*string
	// Placeholders has the names that were asked for. One that has been reset is empty, and one never set is nil.
	Placeholders map[string]*string
}

// customSettings is what a link remembers of its session's placeholders.
type customSettings struct {
	// names are, or may be, those of placeholders.
	names map[string]bool
	// defaults are as of the first Session, because a session keeps the ones that it started with. They are not asked
	// for by name: some are secrets, and the error would abort the user's transaction.
	defaults map[string]string
	// private is a random text, which is replaced whenever names has overflowed. It stands in the key for the
	// placeholders that were forgotten then, so that the session shares no entry with one in which they differ.
	private string
}

// These bound the names of a connection that goes on setting values, such as addresses or signed tokens, and whose
// session is not read.
const maxNames, maxNameLength = 4096, 128

// dottedName matches only ASCII, which is valid in any client encoding.
var dottedName = regexp.MustCompile(`[A-Za-z_][\w$]*(\.[A-Za-z_][\w$]*)+`)

// ObserveSettings implements [dialect.SettingsObserver]. It takes any dotted name, since one that is not a setting is
// forgotten at the next Session. The driver also gives it the parameters with which the connection was made.
func (l *Link) ObserveSettings(text string, args []driver.NamedValue) {
	l.settings.observe(text)
	for _, arg := range args {
		if name, ok := arg.Value.(string); ok { // It may be an argument of set_config.
			l.settings.observe(name)
		}
	}
}

func (c *customSettings) observe(text string) {
	for _, name := range dottedName.FindAllString(strings.ReplaceAll(text, `"`, ""), -1) {
		if len(name) > maxNameLength {
			continue
		}
		if len(c.names) == maxNames {
			clear(c.names)
			c.private = rand.Text()
		}
		c.names[strings.Clone(strings.ToLower(name))] = true // A substring would keep the whole text in memory.
	}
}

// setDefaults takes the value of defaultsColumn.
func (c *customSettings) setDefaults(column string) error {
	var entries []string
	if err := json.Unmarshal([]byte(column), &entries); err != nil {
		return fmt.Errorf("reading the defaults of the role and the database: %w", err)
	}
	c.defaults = map[string]string{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		c.defaults[strings.ToLower(name)] = value
	}
	return nil
}

// argument returns the $1 of settingsColumn.
func (c *customSettings) argument() string {
	return strings.Join(slices.AppendSeq(slices.Clone(commonPlaceholders), maps.Keys(c.names)), " ")
}

// changed returns the settings that belong in a session's key, given the value of settingsColumn.
func (c *customSettings) changed(column string) (map[string]string, error) {
	var row settingsRow
	if err := json.Unmarshal([]byte(column), &row); err != nil {
		return nil, fmt.Errorf("reading the session's settings: %w", err)
	}

	// Each source overrides those before it, so that loading a library leaves the key as it was.
	changed := maps.Clone(c.defaults)
	for name, value := range row.Placeholders {
		switch {
		case value == nil:
			delete(c.names, name)
		case *value == "":
			delete(changed, name)
		default:
			changed[name] = *value
		}
	}
	for name, value := range row.Listed {
		name = strings.ToLower(name)
		delete(changed, name)
		if value != nil {
			changed[name] = *value
		}
	}
	maps.DeleteFunc(changed, func(name, _ string) bool { return ignoredSettings.MatchString(name) })
	return changed, nil
}

var plannerSettings = regexp.MustCompile(`^(enable|geqo|(min_|max_)?parallel)|_(cost|mem|collapse_limit|fraction)$|` +
	`^(effective_cache_size|hash_mem_multiplier|constraint_exclusion)$`)

// discardOldPlans has the server plan prepared statements again once the planner's settings have changed. It may do
// so at any time, but a SET does not make it. A result from an old plan, such as an approximate search of an index
// that has been turned off, would be stored under the new key and reach sessions that never had that plan.
func (l *Link) discardOldPlans(ctx context.Context, settings map[string]string) error {
	planner := maps.Clone(settings)
	maps.DeleteFunc(planner, func(name, _ string) bool { return !plannerSettings.MatchString(name) })
	if l.sessionRead && !maps.Equal(planner, l.planner) {
		if _, err := l.conn.Run(ctx, "DISCARD PLANS"); err != nil {
			return err
		}
	}
	l.planner = planner
	return nil
}
