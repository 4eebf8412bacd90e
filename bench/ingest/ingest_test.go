package main

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waggle/waggle/internal/pgtest"
)

func TestBothWaysStoreEveryLineWithItsBalance(t *testing.T) {
	pool, err := pgxpool.New(t.Context(), pgtest.Database(t))
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	sides := []side{{ingest: tuning{}.withStages}, {ingest: tuning{decoders: 2, partitions: 3, buffer: 4, batch: 100}.withChannels}}
	if err := measure(t.Context(), store{pool}, sides, 2000, 1, 1); err != nil {
		t.Error(err)
	}
}
