// Package leaktest fails a package's tests if they leave a goroutine behind. It
// stands in for goleak in the root module, whose tests may add no dependency.
package leaktest

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"testing"
	"time"
)

// Main is a TestMain.
func Main(m *testing.M) {
	before := runtime.NumGoroutine()
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	for deadline := time.Now().Add(5 * time.Second); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			fmt.Fprintln(os.Stderr, "the tests left goroutines behind:")
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
			os.Exit(1)
		}
	}
}
