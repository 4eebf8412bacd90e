package capacity_test

import (
	"testing"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
)

// crowded gives a back end four cores, and has them found.
func crowded(t *testing.T, b *backend) *backend {
	b.cores, b.classes["page"] = 4, &class{length: 10 * time.Millisecond}
	b.run(5*time.Second, []string{"2 page"})
	if b.run(2*time.Second, []string{"24 page"}); b.estimator.Budget().Level == 0 {
		t.Fatal(b)
	}
	return b
}

func TestOnlySeveralRecentMissesOfDeadlinesCount(t *testing.T) {
	b := crowded(t, newBackend())
	missing := func(misses int) bool {
		for range misses {
			var run capacity.Run
			b.estimator.Start(&run, nil, time.Millisecond, b.now)
			b.estimator.End(&run, policy.CutOff, true, b.now)
		}
		b.run(50*time.Millisecond, []string{"24 page"})
		return b.estimator.Budget().Missing
	}
	if missing(1) || !missing(3) {
		t.Error("one miss counts, or several do not")
	}
	b.now += time.Hour
	if b.estimator.Start(new(capacity.Run), nil, time.Millisecond, b.now); b.estimator.Budget().Missing {
		t.Error("they count an hour later")
	}
}

func TestAVeryLongJobDoesNotShutTheFloor(t *testing.T) {
	b := crowded(t, newBackend())
	b.estimator.Start(new(capacity.Run), nil, 10*time.Minute, b.now)
	if shut := b.estimator.Budget().Until() - b.now; shut > time.Second {
		t.Errorf("it opens after %v", shut)
	}
}

func TestPausedJobsLeaveProbesForTheRest(t *testing.T) {
	b := newBackend()
	for range 1000 {
		var run capacity.Run
		b.estimator.Start(&run, new(capacity.Baseline), time.Millisecond, b.now)
		b.estimator.Pause(&run, b.now)
	}
	crowded(t, b)
}

func TestGivenWorkersNeedNoOtherProof(t *testing.T) {
	b := newBackend()
	b.cores, b.classes["page"] = 64, &class{length: 10 * time.Millisecond}
	b.estimator.SetWorkers(10)
	if b.run(time.Second, []string{"2 page"}); b.estimator.Budget().Level != 10 {
		t.Errorf("with 10 workers given: %v", b)
	}
	b.estimator.SetWorkers(0)
	if b.run(time.Second, []string{"2 page"}); b.estimator.Budget().Level != 0 {
		t.Errorf("with none given any more: %v", b)
	}
}
