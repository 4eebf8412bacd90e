package sql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"os"
	osexec "os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

// serve makes and runs a MariaDB in the folder $1, with no network. It stops the
// server and removes the folder once its input closes, which happens when the tests end.
const serve = `
trap '' INT
options="--no-defaults --datadir=$1/data --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0"
[ "$(id -u)" = 0 ] && options="$options --user=root"
if mariadb-install-db $options --auth-root-authentication-method=normal --skip-test-db >"$1/log" 2>&1; then
	"$0" $options --socket="$1/socket" --skip-networking >>"$1/log" 2>&1 &
fi
read -r _
kill -9 $!
wait
rm -rf "$1"`

var (
	mariaDBInput io.Closer // kept from the garbage collector, which would close it
	mariaDBs     atomic.Int64
)

var startMariaDB = sync.OnceValues(func() (*mysql.Config, error) {
	server, err := osexec.LookPath("mariadbd")
	if err != nil {
		if server, _ = osexec.LookPath("/usr/sbin/mariadbd"); server == "" {
			return nil, fmt.Errorf("%w; on Debian, install mariadb-server", err)
		}
	}
	dir, err := os.MkdirTemp("", "mariadb")
	if err != nil {
		return nil, err
	}
	cmd := osexec.CommandContext(context.Background(), "sh", "-c", serve, server, dir)
	if mariaDBInput, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr = "root", "unix", filepath.Join(dir, "socket")
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if err = administer(config, "SELECT 1"); err == nil {
			return config, nil
		}
		if time.Since(start) > 2*time.Minute {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			return nil, errors.Join(fmt.Errorf("MariaDB did not start: %w\n%s", err, log), mariaDBInput.Close())
		}
	}
})

func administer(config *mysql.Config, statement string) error {
	c, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(c)
	defer db.Close()
	_, err = db.ExecContext(context.Background(), statement)
	return err
}

// mariaDB returns a connector to a new, empty database on a server that the tests share.
func mariaDB(t *testing.T) driver.Connector {
	config, err := startMariaDB()
	if errors.Is(err, osexec.ErrNotFound) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	check(t, err)
	name := fmt.Sprint("test", mariaDBs.Add(1))
	check(t, administer(config, "CREATE DATABASE "+name))
	config = config.Clone()
	config.DBName = name
	c, err := mysql.NewConnector(config)
	check(t, err)
	return c
}
