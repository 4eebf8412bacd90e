package waggle_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/watch"
)

func timingOf(latencies ...time.Duration) waggle.Timing {
	var t watch.Timing
	for _, d := range latencies {
		t.Observe(d, d/2, d-ms, 1)
	}
	return watch.Snapshot[waggle.Histogram](t)
}

func bucketOf(d time.Duration) (bound time.Duration) {
	for bound = range timingOf(d).Latency.Buckets() { //nolint:revive // there is just one
	}
	return bound
}

func TestADurationGoesInTheFirstBucketThatHoldsIt(t *testing.T) {
	bounds := []time.Duration{bucketOf(-1)}
	for last := bounds[0]; last < math.MaxInt64; {
		if bucketOf(last) != last {
			t.Fatalf("%v is not in its own bucket", last)
		}
		last = bucketOf(last + 1)
		bounds = append(bounds, last)
	}
	if len(bounds) != 92 || bounds[0] != time.Microsecond || bounds[34] != 2500*time.Microsecond || bounds[90] != 1000*time.Second {
		t.Fatalf("the bounds are %v", bounds)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		d := time.Duration(random.Int64() >> random.IntN(63))
		if i, _ := slices.BinarySearch(bounds, d); bucketOf(d) != bounds[i] {
			t.Fatalf("%v is in the bucket up to %v, want %v", d, bucketOf(d), bounds[i])
		}
	}
}

func TestQuantilesAreNearTheTrueOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	latencies := make([]time.Duration, 10_000)
	for i := range latencies {
		latencies[i] = time.Duration(float64(10*ms) * math.Exp(2*random.NormFloat64()))
	}
	h := timingOf(latencies...).Latency
	slices.Sort(latencies)
	for _, q := range []float64{0.01, 0.5, 0.99} {
		if got, want := h.Quantile(q), latencies[int(q*10_000)]; (got - want).Abs() > want/10 {
			t.Errorf("quantile %v is %v, want about %v", q, got, want)
		}
	}
	if empty, endless := timingOf().Latency.Quantile(0.5), timingOf(time.Hour).Latency.Quantile(1); empty != 0 || endless != 1000*time.Second {
		t.Errorf("the quantiles of nothing and of an hour are %v and %v", empty, endless)
	}
}

func TestTimingsAddAndSubtractWithoutSharingMemory(t *testing.T) {
	a, b := timingOf(ms, time.Second), timingOf(0, time.Second, time.Minute)
	sum := a.Plus(b)
	back := sum.Since(a)
	if sum.Latency.Count() != 5 || sum.Late != 3 || !reflect.DeepEqual(a, timingOf(ms, time.Second)) {
		t.Errorf("%+v plus %+v is %+v", a, b, sum)
	}
	if !slices.Equal(back.Latency.Counts, b.Latency.Counts) || back.Late != 2 || math.Abs(back.WaitSeconds-30.5)+math.Abs(back.TardySeconds-60.998) > 1e-9 {
		t.Errorf("got %+v back, want %+v", back, b)
	}
}
