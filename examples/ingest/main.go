// Ingest adds up a stream of payments by account. Stop it at any point, even
// with kill -9, and start it again: it loses no payment and counts none twice.
//
//	go run ./examples/ingest examples/ingest/payments.jsonl /tmp/balances.db
//
// Two things make that so. An offset is committed only once every event up to
// it is written, so a restart loses nothing. And each balance is written with
// the offset of its last event, so a restart knows which it has counted.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: ingest PAYMENTS.jsonl BALANCES.db")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(streamPath, dbPath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	stream, err := os.Open(streamPath)
	if err != nil {
		return err
	}
	defer stream.Close()
	db, err := openSQLite(ctx, dbPath)
	if err != nil {
		return fmt.Errorf("%s: %w", dbPath, err)
	}
	defer db.Close()

	if err := ingest(ctx, stream, db); err != nil {
		return err
	}
	totals, err := db.totals(ctx)
	fmt.Println(totals)
	return err
}
