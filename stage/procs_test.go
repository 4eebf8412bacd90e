package stage_test

import (
	"runtime"
	"testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func TestSpareProcsAddNoProcessors(t *testing.T) {
	defer waggle.SpareProcs()()
	cores := runtime.GOMAXPROCS(0) / 8
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	stage.Shared(rt, "last", echo(), stage.Config{Processors: []int{cores - 1}})
	defer func() {
		if recover() == nil {
			t.Errorf("the runtime has more than %d processors", cores)
		}
	}()
	stage.Shared(rt, "past", echo(), stage.Config{Processors: []int{cores}})
}
