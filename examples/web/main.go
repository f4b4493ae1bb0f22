// Web is a small shop on net/http and GORM. Each product's card is a cached HTML fragment, which changes when
// the product's row does. It is a module of its own:
//
//	cd examples/web && go run .
//	go run . -driver cachedpgx -dsn 'postgres://localhost/shop?cache_redis=redis://localhost:6379'
//	go run . -driver cachedmysql -dsn 'root@tcp(localhost)/shop?cache_redis=redis://localhost:6379'
//
// Without flags it uses a temporary SQLite file. On a server it creates the table products. The cache's
// dashboard is at /debug/cachedsql.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/libtnb/sqlite"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"

	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/dashboard"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	driver := flag.String("driver", "cachedsqlite", "cachedsqlite, cachedpgx or cachedmysql")
	dsn := flag.String("dsn", "", "the database; for SQLite, a temporary file by default")
	flag.Parse()
	if err := run(*addr, *driver, *dsn); err != nil {
		log.Fatal(err)
	}
}

func run(addr, driver, dsn string) error {
	if dsn == "" {
		if driver != "cachedsqlite" {
			return errors.New("-dsn is needed for any driver but cachedsqlite")
		}
		dir, err := os.MkdirTemp("", "cachedsql-web")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		dsn = filepath.Join(dir, "shop.db") + "?_pragma=journal_mode(wal)"
	}
	s, err := openShop(driver, dsn)
	if err != nil {
		return err
	}
	defer s.pool.Close()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("Open http://%s\n", listener.Addr())
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	mux := http.NewServeMux()
	mux.Handle("/", s.routes())
	// It has no login, so a real shop would serve it on a port of its own.
	mux.Handle("/debug/cachedsql", dashboard.New(stopped, s.cache))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(stopped, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// openShop lets GORM open the database, so that the dialector's defaults for the DSN apply.
func openShop(driver, dsn string) (*shop, error) {
	switch driver {
	case "cachedpgx":
		return newShop(postgres.New(postgres.Config{DriverName: driver, DSN: dsn}))
	case "cachedmysql":
		return newShop(mysql.New(mysql.Config{DriverName: driver, DSN: dsn}))
	case "cachedsqlite":
		return newShop(sqlite.New(sqlite.Config{DriverName: driver, DSN: dsn}))
	}
	return nil, errors.New("the driver must be cachedsqlite, cachedpgx or cachedmysql")
}
