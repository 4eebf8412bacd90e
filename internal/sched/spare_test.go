package sched

import (
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

// withDefaultProcs runs a test in a bubble, from Go's default GOMAXPROCS.
func withDefaultProcs(t *testing.T, test func(t *testing.T, cores int)) {
	t.Setenv("GOMAXPROCS", "")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	synctest.Test(t, func(t *testing.T) { test(t, defaultProcs()) })
}

func wantProcs(t *testing.T, cores, procs int) {
	t.Helper()
	if Cores() != cores || runtime.GOMAXPROCS(0) != procs {
		t.Errorf("got %d cores and %d Ps, want %d and %d", Cores(), runtime.GOMAXPROCS(0), cores, procs)
	}
}

func awaitRecount() {
	time.Sleep(recountEvery)
	synctest.Wait()
}

func TestSparePsLastUntilEveryCallerStops(t *testing.T) {
	withDefaultProcs(t, func(t *testing.T, cores int) {
		first, second := Spare(), Spare()
		wantProcs(t, cores, 8*cores)
		first()
		first()
		awaitRecount()
		wantProcs(t, cores, 8*cores)
		second()
		awaitRecount()
		wantProcs(t, cores, cores)
	})
}

func TestAnEarlierGOMAXPROCSBoundsTheCoresAndIsNotLowered(t *testing.T) {
	withDefaultProcs(t, func(t *testing.T, cores int) {
		for _, c := range []struct{ given, cores, procs int }{{1, 1, 8}, {2 * cores, cores, 8 * cores}, {9 * cores, cores, 9 * cores}} {
			runtime.GOMAXPROCS(c.given)
			stop := Spare()
			awaitRecount()
			wantProcs(t, c.cores, c.procs)
			stop()
			wantProcs(t, c.given, c.given)
		}
	})
}

func TestALaterGOMAXPROCSStands(t *testing.T) {
	withDefaultProcs(t, func(t *testing.T, cores int) {
		stop := Spare()
		runtime.GOMAXPROCS(cores + 1)
		awaitRecount()
		wantProcs(t, cores+1, cores+1)
		stop()
		wantProcs(t, cores+1, cores+1)
	})
}

func TestTheEnvironmentsGOMAXPROCSIsGivenEvenIfItIsTheDefault(t *testing.T) {
	withDefaultProcs(t, func(t *testing.T, cores int) {
		t.Setenv("GOMAXPROCS", strconv.Itoa(cores))
		defer Spare()()
		if spare.given != cores {
			t.Errorf("took %d as given, want %d", spare.given, cores)
		}
	})
}
