package cachedmysql

import (
	"cmp"
	"crypto/sha256"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/dsn"
)

// maxDSN bounds the search for the database's slash, which is quadratic.
const maxDSN = 16 << 10

var (
	errLongDSN = dsn.Errorf("longer than %d bytes", maxDSN)
	errDSNForm = dsn.Errorf("want [user[:password]@][net[(address)]]/[database][?name=value&...], " +
		"with any / in a value written as %%2F")
	errStrict = dsn.Errorf("the MySQL driver no longer has the parameter strict; set sql_mode instead")
)

// network matches what may stand between the credentials and the database's slash. Its group is the address.
var network = regexp.MustCompile(`^(?:tcp|unix|[\w.+-]*(\([^?]*\)))?$`)

// querySyntax reserves a system variable that has the name of one of go-redis's options.
var querySyntax = dsn.QuerySyntax{Unescape: url.QueryUnescape, Reserved: []string{"read_buffer_size"}}

// SplitDSN takes our parameters out of [user[:password]@][net[(address)]]/[database][?name=value&...].
func (mysqlDialect) SplitDSN(text string) (string, []dialect.Param, error) {
	if len(text) > maxDSN {
		return "", nil, errLongDSN
	}
	slash, certain := databaseSlash(text)
	if err := checkServer(text[:max(slash, 0)], certain); err != nil {
		return "", nil, err
	}
	if slash < 0 {
		return text, nil, serverPart.Check(text) // The driver refuses it, unless it is empty.
	}
	database, _, _ := strings.Cut(text[slash:], "?")
	if err := databasePart.Check(database); err != nil {
		return "", nil, err
	}
	head := text[:slash] + database
	query, params, err := querySyntax.Split(text[len(head):])
	if err != nil {
		return "", nil, err
	}
	return head + query, params, nil
}

var (
	serverPart   = dsn.Part{Name: "the user or the address", Advice: "write user:password@tcp(host:port)/database?name=value&name=value"}
	databasePart = dsn.Part{Name: "the database name", Advice: dsn.QueryAdvice}
)

// checkServer looks for our parameters in what comes before the database's slash. If that slash is not certain,
// then neither is the extent of the password, and all of the text is checked.
func checkServer(text string, certain bool) error {
	if !certain {
		return serverPart.Check(text)
	}
	at := strings.LastIndexByte(text, '@')
	address := text[at+1:]
	user, password, _ := strings.Cut(text[:max(at, 0)], ":")
	// Any text may be a password. But with no address after it, the @ may be that of a Redis URL.
	if address == "" && mentionsRedis(password) {
		return serverPart.Check(text)
	}
	return cmp.Or(serverPart.Check(user), serverPart.CheckFileName(address))
}

func mentionsRedis(text string) bool { return strings.Contains(strings.ToLower(text), "cache_redis") }

// databaseSlash finds the slash before the database's name, or returns -1. The driver takes the last slash,
// but that may belong to a Redis URL, and the first may belong to a password. So this is the last one that
// follows a network, where within a Redis URL only a network with an address counts. If none does, it is the
// driver's choice, and not certain.
func databaseSlash(text string) (slash int, certain bool) {
	slash = -1
	for i := range len(text) {
		if text[i] != '/' {
			continue
		}
		afterCredentials := text[strings.LastIndexByte(text[:i], '@')+1 : i]
		match := network.FindStringSubmatch(afterCredentials)
		if match == nil {
			continue
		}
		hasAddress := match[1] != ""
		inRedisURL := slash >= 0 && mentionsRedis(text[slash:i])
		if hasAddress || !inRedisURL {
			slash = i
		}
	}
	if slash < 0 {
		return strings.LastIndexByte(text, '/'), false
	}
	return slash, true
}

func (mysqlDialect) Connector(text string) (driver.Connector, string, error) {
	config, err := parseDSN(text)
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
func parseDSN(text string) (*mysql.Config, error) {
	last := strings.LastIndexByte(text, '/')
	_, query, _ := strings.Cut(text[last+1:], "?")
	if strings.Contains("&"+query, "&strict=") {
		return nil, errStrict
	}
	config, err := mysql.ParseDSN(text)
	if err == nil {
		return config, nil
	}
	// The driver's errors quote what follows the last slash, which is safe only if the password has ended by then.
	slash, certain := databaseSlash(text)
	passwordHasEnded := certain && slash == last && !strings.Contains(text[last:], "@")
	if !passwordHasEnded {
		return nil, errDSNForm
	}
	return nil, err
}

// identity digests the options that may change the values returned. It starts from all options and clears the
// harmless ones, so that an option that a later driver adds is included. The account and the database are left out
// because the session's key has them.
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
