package sql_test

import (
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/sqltest"
)

// forEachDatabase runs a test with several seeds on each real driver.
func forEachDatabase(t *testing.T, sqliteOptions string, test func(*testing.T, sqltest.Database, uint64)) {
	for name, connector := range map[string]func(*testing.T) driver.Connector{
		"pgx":     postgres,
		"pq":      libpq,
		"mariadb": mariaDB,
		"sqlite":  func(t *testing.T) driver.Connector { return sqliteWith(t, sqliteOptions+"&_pragma=journal_mode(wal)") },
	} {
		t.Run(name, func(t *testing.T) {
			c, parameters := connector(t), strings.NewReplacer()
			if name == "mariadb" {
				parameters = strings.NewReplacer("$1", "?", "$2", "?")
			}
			d := sqltest.Database{
				Style:  sqltest.Native,
				Insert: parameters.Replace("INSERT INTO t (n, s) VALUES ($1, $2)"),
				Select: parameters.Replace("SELECT s FROM t WHERE n = $1 ORDER BY s"),
				Empty: func(t *testing.T) driver.Connector {
					db := sql.OpenDB(struct{ driver.Connector }{c}) // so that Close leaves c open
					defer db.Close()
					exec(t, db, "DROP TABLE IF EXISTS t")
					exec(t, db, "CREATE TABLE t (n integer, s varchar(20))")
					return c
				},
			}
			for seed := range uint64(3) {
				test(t, d, seed)
			}
		})
	}
}

func TestARandomProgramMakesTheSameCallsAsWithoutAGate(t *testing.T) {
	// One goroutine holds every lock, so SQLite must not wait for one.
	forEachDatabase(t, "_pragma=busy_timeout(0)", func(t *testing.T, d sqltest.Database, seed uint64) { sqltest.Compare(t, d, seed, 400) })
}

func TestRandomCallsUnderContention(t *testing.T) {
	forEachDatabase(t, "_pragma=busy_timeout(30000)", func(t *testing.T, d sqltest.Database, seed uint64) { sqltest.Contend(t, d, seed, 25) })
}
