package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// progress implements [dialect.Progress] by global transaction identifiers.
type progress struct {
	home              string
	mariaDB, readOnly bool
	// applied has the transactions that are known to be visible, and logged those in the server's own binary log.
	applied, logged gtids
}

// gtids has the ranges of transaction numbers from each source: a server's UUID with its tag, or on MariaDB a
// domain and a server's id.
type gtids map[string][]span

type span struct{ first, last uint64 }

// Progress implements [dialect.Replicator].
func (l *Link) Progress(ctx context.Context) (dialect.Progress, error) {
	if err := l.configure(ctx); err != nil {
		return nil, err
	}
	// With the log or its GTIDs off, the sets stay as they were while commits go on.
	row, err := l.row(ctx, exprReadOnly, either("@@log_bin + 0", "@@log_bin AND @@global.gtid_mode = 'ON'"),
		either("@@global.gtid_slave_pos", "@@global.gtid_executed"), either("@@global.gtid_binlog_state", "@@global.gtid_executed"))
	if err != nil {
		return nil, err
	}
	p := progress{home: l.server.home, mariaDB: l.server.mariaDB, readOnly: isOn(row[0])}
	p.applied, err = parseGTIDs(row[2], p.mariaDB)
	if err == nil && row[1] == "1" {
		p.logged, err = parseGTIDs(row[3], p.mariaDB)
	}
	return p, err
}

func isOn(setting string) bool { return setting != "0" && setting != "OFF" }

// parseGTIDs reads a list of domain-server-number, or on MySQL of uuid:1-5:7:tag:1-2.
func parseGTIDs(text string, mariaDB bool) (gtids, error) {
	set := gtids{}
	for item := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		parts := strings.Split(item, ":")
		if at := strings.LastIndexByte(item, '-'); mariaDB && at > 0 {
			parts = []string{item[:at], "1" + item[at:]}
		}
		if len(parts) < 2 {
			return nil, fmt.Errorf("%q is not a GTID", item)
		}
		source := parts[0]
		for _, part := range parts[1:] {
			from, to, ranged := strings.Cut(part, "-")
			first, firstErr := strconv.ParseUint(from, 10, 64)
			last, lastErr := strconv.ParseUint(to, 10, 64)
			switch {
			case !ranged && firstErr != nil:
				source = parts[0] + ":" + part // It is a tag, which applies to the ranges after it.
			case !ranged:
				set[source] = append(set[source], span{first, first})
			case firstErr != nil || lastErr != nil:
				return nil, fmt.Errorf("%q is not a GTID", item)
			default:
				set[source] = append(set[source], span{first, last})
			}
		}
	}
	return set, nil
}

// contains relies on the servers to merge ranges that touch.
func (set gtids) contains(other gtids) bool {
	for source, spans := range other {
		for _, inner := range spans {
			if !slices.ContainsFunc(set[source], func(s span) bool { return s.first <= inner.first && inner.last <= s.last }) {
				return false
			}
		}
	}
	return true
}

// byDomain forgets which of MariaDB's servers wrote what: all of a domain share one series of numbers.
func (set gtids) byDomain() gtids {
	domains := gtids{}
	for source, spans := range set {
		domain, _, _ := strings.Cut(source, "-")
		domains[domain] = append(domains[domain], spans...)
	}
	return domains
}

func (p progress) Follows(primary dialect.Progress) bool {
	other, ok := primary.(progress)
	sameDatabase := ok && p.home == other.home && p.mariaDB == other.mariaDB
	nothingExtra := other.logged.contains(p.applied) && other.logged.contains(p.logged)
	return sameDatabase && p.readOnly && !other.readOnly && len(p.applied) > 0 && nothingExtra
}

func (p progress) Covers(primary dialect.Progress) bool {
	other, ok := primary.(progress)
	if p.mariaDB {
		return ok && p.applied.byDomain().contains(other.logged.byDomain())
	}
	return ok && p.applied.contains(other.logged)
}
