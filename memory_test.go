//go:build !race

package waggle_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func heap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAMillionClassesAndTenantsLevelOff(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		var early int64
		hot := class("hot")
		for i := range 1_000_000 {
			if i%1000 == 0 {
				wantErr(t, g.Do(hot, sleep(40*ms)), nil)
			}
			if i == 100_000 {
				early = heap()
			}
			name := strconv.Itoa(i)
			p, err := g.Enter(with(waggle.Work{Class: name, Tenant: name, Weight: float64(i)}))
			if err != nil {
				t.Fatal(err)
			}
			p.Leave()
		}
		if grown := heap() - early; grown > 1<<20 {
			t.Errorf("the heap grew by %d bytes after the first 100,000", grown)
		}
		classes := g.Stats().Classes
		if last := classes[len(classes)-1]; len(classes) > 4096 || last.Name != "hot" || last.Length != 40*ms || last.Samples < 900 {
			t.Errorf("%d classes are kept, and the hot one is %+v", len(classes), last)
		}
	})
}

func TestAMillionKeysLevelOffInAFlow(t *testing.T) {
	rt := stage.NewRuntime(stage.RuntimeConfig{Room: 256})
	echo := stage.Each(func(_ context.Context, key string) (string, error) { return key, nil })
	flow := stage.Then(stage.Shared(rt, "shared", echo, stage.Config{}),
		stage.Partitioned(rt, "keyed", func(key string) string { return key }, func(stage.Partition) stage.Handler[string, string] { return echo }, stage.Config{}))
	var early int64
	for i := range 1_000_000 {
		if i == 100_000 {
			early = heap()
		}
		key := strconv.Itoa(i)
		if err := flow.Send(with(waggle.Work{Class: key, Tenant: key}), key, func(string, error) {}); err != nil {
			t.Fatal(err)
		}
	}
	if grown := heap() - early; grown > 4<<20 {
		t.Errorf("the heap grew by %d bytes after the first 100,000", grown)
	}
	wantErr(t, rt.Close(t.Context()), nil)
}
