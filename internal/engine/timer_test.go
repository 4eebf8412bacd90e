package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// Nothing outside the package can see a timer that fires and finds no work.
func TestAnIdleRuntimeDoesNotWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := NewRuntime(RuntimeConfig{}, nil)
		defer rt.Close(context.Background())
		f := Exclusive(rt, "work", Each(func(_ context.Context, d time.Duration) (bool, error) {
			time.Sleep(d)
			return true, nil
		}), Config{Linger: time.Millisecond})
		for _, d := range []time.Duration{0, 0, 0, time.Second, 0, 0} {
			if err := f.Send(t.Context(), d, func(bool, error) {}, true); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(2 * time.Second)
		synctest.Wait()
		rt.mu.Lock()
		defer rt.mu.Unlock()
		if rt.timer.Stop() {
			t.Error("the timer is still set")
		}
	})
}
