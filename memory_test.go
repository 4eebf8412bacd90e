//go:build !race

package waggle_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/waggle/waggle"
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
