package wagglesql_test

import (
	"database/sql/driver"
	"testing"
	"testing/synctest"

	"github.com/waggle/waggle/internal/sqltest"
)

func forEachStyle(t *testing.T, seeds uint64, test func(*testing.T, sqltest.Database, uint64)) {
	for _, style := range []sqltest.Style{sqltest.Native, sqltest.Validating, sqltest.Legacy, sqltest.Minimal} {
		t.Run(string(style), func(t *testing.T) {
			t.Parallel()
			for seed := range seeds {
				empty := func(*testing.T) driver.Connector {
					f := newFake()
					f.prepareOnly = seed%2 == 1
					return f
				}
				test(t, sqltest.Database{Empty: empty, Style: style, Insert: "insert n s", Select: "select n"}, seed)
			}
		})
	}
}

func TestARandomProgramMakesTheSameCallsAsWithoutAGate(t *testing.T) {
	forEachStyle(t, 20, func(t *testing.T, d sqltest.Database, seed uint64) {
		d.FakeClock = true
		synctest.Test(t, func(t *testing.T) { sqltest.Compare(t, d, seed, 400) })
	})
}

func TestRandomCallsUnderContention(t *testing.T) {
	forEachStyle(t, 8, func(t *testing.T, d sqltest.Database, seed uint64) { sqltest.Contend(t, d, seed, 40) })
}
