package wagglesql_test

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglesql"
)

func init() { sql.Register("fake", newFake()) }

func Example() {
	gate := waggle.NewGate(waggle.Config{})
	db, err := wagglesql.Open(gate, "fake", "") // any registered driver
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(10)

	ctx := waggle.With(context.Background(), waggle.Work{Within: 20 * time.Millisecond})
	_, err = db.ExecContext(ctx, "insert $1 $2", 7, "hive")
	stats := wagglesql.Stats(db)
	fmt.Println(gate.Stats().Classes[0].Name, err)
	fmt.Println(stats.OpenConnections, "of", stats.MaxOpenConnections, "connections")
	// Output:
	// insert ? ? <nil>
	// 1 of 10 connections
}
