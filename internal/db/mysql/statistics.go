package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// statisticsLag is a little over the time for which rowsLookup takes an UPDATE_TIME to be recent.
const statisticsLag = 1500 * time.Millisecond

var (
	// UPDATE_TIME has whole seconds, so a recent one may yet stand for another write. The fingerprint changes once more
	// when that is over. InnoDB forgets the time at TRUNCATE, and only estimates the number of rows.
	rowsLookup = lookup{
		"UNIX_TIMESTAMP(UPDATE_TIME), UNIX_TIMESTAMP(UPDATE_TIME) + 1.25 > UNIX_TIMESTAMP(NOW(3)), " +
			"UNIX_TIMESTAMP(CREATE_TIME), IF(ENGINE = 'InnoDB', TABLE_ROWS > 0, TABLE_ROWS)",
		"TABLES", "TABLE_SCHEMA", "TABLE_NAME",
	}
	definitionLookups = []lookup{tablesLookup, columnsLookup, viewsLookup, triggersLookup, rulesLookup, keyColumnsLookup}
	// accountQueries read what bears on every relation.
	accountQueries = []string{
		"SHOW GRANTS",
		"SELECT ROUTINE_NAME, UNIX_TIMESTAMP(LAST_ALTERED), CRC32(ROUTINE_DEFINITION) FROM information_schema.ROUTINES" +
			" WHERE ROUTINE_SCHEMA = DATABASE()",
	}
)

// Fingerprints implements [dialect.Fingerprinter].
func (l *Link) Fingerprints(ctx context.Context, names []catalog.Name, definitions bool) ([]dialect.Fingerprint, time.Duration, error) {
	if err := l.configure(ctx); err != nil {
		return nil, 0, err
	}
	found, err := l.lookUp(ctx, rowsLookup, names)
	if err != nil {
		return nil, 0, err
	}
	prints := make([]dialect.Fingerprint, len(names))
	for i, rows := range found {
		prints[i].Rows = hashRows(0, rows)
		prints[i].Commits = prints[i].Rows
	}
	if definitions {
		err = l.fingerprintDefinitions(ctx, names, prints)
	}
	return prints, statisticsLag, err
}

func (l *Link) fingerprintDefinitions(ctx context.Context, names []catalog.Name, prints []dialect.Fingerprint) error {
	// A replica that starts counts as DDL, so that its entries go and its tables are described anew.
	applies, err := l.appliesWrites(ctx)
	if err != nil {
		return err
	}
	account := hashRows(0, [][]string{{strconv.FormatBool(applies)}})
	for _, query := range accountQueries {
		rows, err := l.conn.Query(ctx, query)
		if err != nil && !isError(err, erOptionPrevents) { // --skip-grant-tables
			return err
		}
		account = hashRows(account, rows)
	}
	for _, q := range definitionLookups {
		found, err := l.lookUp(ctx, q, names)
		if err != nil {
			return err
		}
		for i, rows := range found {
			prints[i].Definition = hashRows(prints[i].Definition+account, rows)
		}
	}
	return nil
}

// hashRows adds rows to a hash, whatever their order.
func hashRows(hash uint64, rows [][]string) uint64 {
	slices.SortFunc(rows, slices.Compare)
	return xxhash.Sum64(fmt.Appendf(nil, "%d%q", hash, rows))
}
