package cachedmysql

import (
	"crypto/sha256"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// maxDSN bounds the search for the database's slash, which is quadratic.
const maxDSN = 16 << 10

var (
	errLongDSN = fmt.Errorf("invalid DSN: longer than %d bytes", maxDSN)
	errDSNForm = errors.New("invalid DSN: want [user[:password]@][net[(address)]]/[database][?name=value&...], " +
		"with any / in a value written as %2F")
	errStrict = errors.New("invalid DSN: the MySQL driver no longer has the parameter strict; set sql_mode instead")
)

// network matches what may stand between the credentials and the database's slash. Its group is the address.
var network = regexp.MustCompile(`^(?:tcp|unix|[\w.+-]+(\([^?]*\)))?$`)

// redisOption matches the parameters of a Redis URL, none of which the MySQL driver or a server knows.
var redisOption = regexp.MustCompile(`^(addr|db|protocol|client_name|master_name|username|password|skip_verify|` +
	`max_retries|max_redirects|m(in|ax)_retry_backoff|(dial|read|write|pool)_timeout|pool_(size|fifo)|` +
	`m(in|ax)_idle_conns|max_(active_conns|concurrent_dials|conn_age)|(conn_max|dialer|pipeline|route)_\w+|` +
	`idle_timeout|disable_identity|identity_suffix|context_timeout_enabled|failing_timeout_seconds|` +
	`(sentinel_)?auth_empty_password|(read|replica)_only|use_disconnected_replicas|tls_verify_node_host)=`)

func (mysqlDialect) SplitDSN(dsn string) (string, []dialect.Param, error) {
	if len(dsn) > maxDSN {
		return "", nil, errLongDSN
	}
	slash, _ := databaseSlash(dsn)
	if slash < 0 {
		return dsn, nil, nil
	}
	database, query, _ := strings.Cut(dsn[slash:], "?")

	var params []dialect.Param
	var kept []string
	for pieces := strings.Split(query, "&"); len(pieces) > 0; {
		if !strings.HasPrefix(pieces[0], "cache_") {
			kept, pieces = append(kept, pieces[0]), pieces[1:]
			continue
		}
		n := paramLength(pieces)
		name, value, _ := strings.Cut(strings.Join(pieces[:n], "&"), "=")
		pieces = pieces[n:]
		// In a URL that is written out, the escapes are the URL's own.
		if !strings.Contains(value, "://") {
			var err error
			if value, err = url.QueryUnescape(value); err != nil {
				return "", nil, errors.New("invalid DSN: a cache_ parameter has a % that starts no escape")
			}
		}
		params = append(params, dialect.Param{Name: name, Value: value})
	}
	if params == nil {
		return dsn, nil, nil
	}
	inner := dsn[:slash] + database
	if kept != nil {
		inner += "?" + strings.Join(kept, "&")
	}
	return inner, params, nil
}

// databaseSlash finds the slash before the database's name, or returns -1. The driver takes the last slash,
// but that may belong to a Redis URL, and the first may belong to a password. So this is the last one that
// follows a network, where within a Redis URL only a network with an address counts. If none does, it is the
// driver's choice, and not certain.
func databaseSlash(dsn string) (slash int, certain bool) {
	slash = -1
	for i := range len(dsn) {
		if dsn[i] != '/' {
			continue
		}
		match := network.FindStringSubmatch(dsn[strings.LastIndexByte(dsn[:i], '@')+1 : i])
		if match != nil && (slash < 0 || match[1] != "" || !strings.Contains(dsn[slash:i], "cache_redis=")) {
			slash = i
		}
	}
	if slash < 0 {
		return strings.LastIndexByte(dsn, '/'), false
	}
	return slash, true
}

// paramLength returns how many of the pieces between ampersands make up the first parameter. An unescaped
// Redis URL can have ampersands in its password and between its own parameters.
func paramLength(pieces []string) int {
	address, ok := strings.CutPrefix(pieces[0], "cache_redis=")
	if !ok || !strings.Contains(address, "://") {
		return 1
	}
	n := 1
	if _, err := url.Parse(address); err != nil || strings.HasSuffix(address, ":") {
		n += max(0, slices.IndexFunc(pieces, func(piece string) bool { return strings.Contains(piece, "@") }))
	}
	if strings.Contains(pieces[n-1], "?") {
		for n < len(pieces) && redisOption.MatchString(pieces[n]) {
			n++
		}
	}
	return n
}

func (mysqlDialect) Connector(dsn string) (driver.Connector, string, error) {
	config, err := parseDSN(dsn)
	if err != nil {
		return nil, "", err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, "", err
	}
	return connector, identity(config), nil
}

// parseDSN is the driver's parser without its panic, and without the errors that quote a piece of what may
// be a password.
func parseDSN(dsn string) (*mysql.Config, error) {
	last := strings.LastIndexByte(dsn, '/')
	_, query, _ := strings.Cut(dsn[last+1:], "?")
	if strings.Contains("&"+query, "&strict=") {
		return nil, errStrict
	}
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		if slash, certain := databaseSlash(dsn); !certain || slash != last || strings.Contains(dsn[last:], "@") {
			return nil, errDSNForm
		}
	}
	return config, err
}

// identity digests the options, less those known to leave values alone, so that one that a later driver adds
// counts. The account and the database are in the session's key.
func identity(config *mysql.Config) string {
	c, defaults := config.Clone(), mysql.NewConfig()
	c.User, c.Passwd, c.Net, c.Addr, c.DBName = "", "", "", "", ""
	c.TLSConfig, c.ServerPubKey, c.ConnectionAttributes = "", "", ""
	c.Timeout, c.ReadTimeout, c.WriteTimeout = 0, 0, 0
	c.AllowCleartextPasswords, c.AllowFallbackToPlaintext, c.AllowOldPasswords = false, false, false
	c.AllowNativePasswords, c.CheckConnLiveness = defaults.AllowNativePasswords, defaults.CheckConnLiveness

	sum := sha256.Sum256(appendZone([]byte(c.FormatDSN()), c.Loc))
	return hex.EncodeToString(sum[:])
}

// appendZone appends a zone's offsets over two centuries, since the name Local says nothing of them.
func appendZone(b []byte, loc *time.Location) []byte {
	for t := time.Date(1850, 1, 1, 0, 0, 0, 0, loc); t.Year() < 2050; {
		name, offset := t.Zone()
		b = fmt.Appendf(b, " %d %s %d", t.Unix(), name, offset)
		_, end := t.ZoneBounds()
		if !end.After(t) {
			break
		}
		t = end
	}
	return b
}
