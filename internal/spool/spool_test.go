package spool

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func TestSpoolsThatRecycleKeepTheirOwnBytes(t *testing.T) {
	var quota Quota
	quota.Init(Total)
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var spools [4]Spool
	var want [len(spools)][]byte
	for i := range spools {
		spools[i] = Spool{Quota: &quota, Recycle: true}
	}
	for range 1000 {
		i := random.IntN(len(spools))
		piece := make([]byte, 1+random.IntN(1<<random.IntN(19)))
		_, _ = source.Read(piece)
		if err := spools[i].Add(piece); err != nil {
			t.Fatal(err)
		}
		if want[i] = append(want[i], piece...); random.IntN(6) > 0 {
			continue
		}
		if got, err := io.ReadAll(spools[i].Reader()); err != nil || !bytes.Equal(got, want[i]) {
			t.Fatalf("read %d bytes and %v, which are not the %d that were added", len(got), err, len(want[i]))
		}
		spools[i].Reset()
		want[i] = nil
	}
	for i := range spools {
		spools[i].Close()
	}
	if quota.Left() != Total || quota.InMemory() != 0 {
		t.Errorf("%d bytes are left, and %d in memory", quota.Left(), quota.InMemory())
	}
}
