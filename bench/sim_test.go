package main

import (
	"container/heap"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/bench/internal/offers"
	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/asets"
)

// BenchmarkSim times the simulator, on one core, beside textbook ones written on
// container/heap. The two take turns at the same run, and must agree on its result.
func BenchmarkSim(b *testing.B) {
	b.Run("run=asets", func(b *testing.B) {
		c := asets.Published()
		c.Runs = 1
		raceSims(b, c.Transactions*len(c.KMax)*len(c.Utilization)*int(asets.Policies), func() (sum float64) {
			result, err := asets.Run(b.Context(), c, nil)
			if err != nil {
				b.Fatal(err)
			}
			for _, point := range slices.Concat(result.Sweeps...) {
				for _, cost := range point.Cost {
					sum += cost.Mean
				}
			}
			return sum
		}, func() float64 { return textbookPaper(c) })
	})

	const cores = 8
	traffic := sim.Traffic{Classes: sim.Mix(cores, sim.LogNormal(0.5)), Phases: sim.Bursts(), Duration: 100 * time.Second}
	requests := slices.Collect(traffic.Requests(1))
	for _, run := range []struct {
		name string
		gate *sim.Gate
	}{{"no-queue", nil}, {"fifo", sim.NewGate(sim.FCFS, cores)}, {"waggle", sim.NewGate(sim.ASETS, cores)}} {
		b.Run("run="+run.name, func(b *testing.B) {
			scenario := sim.Scenario{Classes: traffic.Names(), Gates: []*sim.Gate{run.gate}, Backend: sim.Backend{Capacity: cores}}
			raceSims(b, len(requests),
				func() float64 { return float64(scenario.Run(slices.Values(requests)).MeanTardiness()) },
				func() float64 { return textbookServer(requests, scenario.Classes, run.gate, cores) })
		})
	}
}

func raceSims(b *testing.B, requests int, ours, textbook func() float64) {
	var took [2]time.Duration
	for b.Loop() {
		var results [2]float64
		for i, run := range []func() float64{ours, textbook} {
			start := time.Now()
			results[i] = run()
			took[i] += time.Since(start)
		}
		if math.Abs(results[0]/results[1]-1) > 0.01 {
			b.Fatalf("the results differ: %v", results)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(took[0])/float64(b.N*requests), "sim-ns/request")
	b.ReportMetric(float64(took[1])/float64(b.N*requests), "heap-ns/request")
	b.ReportMetric(float64(took[1])/float64(took[0]), "times-faster")
}

// A simEntry is an event or a job in a simHeap.
type simEntry struct {
	key   float64
	index int
	job   *simJob // nil in the event of the next arrival
}

type simHeap []*simEntry

func (h simHeap) Len() int           { return len(h) }
func (h simHeap) Less(i, j int) bool { return h[i].key < h[j].key }
func (h simHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i]; h[i].index, h[j].index = i, j }

func (h *simHeap) Push(x any) {
	x.(*simEntry).index = len(*h)
	*h = append(*h, x.(*simEntry))
}

func (h *simHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

type simJob struct {
	arrival, left, target float64
	admitted              *admit.Job[*simJob]
}

// textbookPaper makes one run of the paper's experiment from the draws that
// package asets makes, and sums the average tardiness of every cell.
func textbookPaper(c asets.Config) (sum float64) {
	mixer := rand.NewPCG(c.Seed, 0)
	random := rand.New(rand.NewPCG(mixer.Uint64(), mixer.Uint64()))
	var weights []float64
	var total, mean float64
	for length := 1.0; length <= float64(c.MaxLength); length++ {
		total += math.Pow(length, -c.Alpha)
		mean += math.Pow(length, 1-c.Alpha)
		weights = append(weights, total)
	}
	draws, at := make([]simJob, c.Transactions), 0.0
	for i := range draws {
		at += random.ExpFloat64()
		draws[i] = simJob{arrival: at, left: float64(1 + sort.SearchFloat64s(weights, random.Float64()*total)), target: random.Float64()}
	}
	for _, kmax := range c.KMax {
		for _, utilization := range c.Utilization {
			for p := range asets.Policies {
				sum += textbookPreemptive(p, len(draws), func(i int) *simJob {
					d, arrival := draws[i], draws[i].arrival*mean/total/utilization
					return &simJob{arrival: arrival, left: d.left, target: arrival + d.left*(1+kmax*d.target)}
				})
			}
		}
	}
	return sum
}

// textbookPreemptive keeps only the next arrival among its events, and gives
// ASETS the same two lists as Waggle does.
func textbookPreemptive(p asets.Policy, n int, job func(int) *simJob) float64 {
	var (
		events, ready, late simHeap
		completion          *simEntry
		tardiness           float64
	)
	enqueue := func(j *simJob) {
		heap.Push(&ready, &simEntry{key: [...]float64{j.arrival, j.target - j.left, j.target, j.left, j.target}[p], job: j})
	}
	next, arrived := job(0), 0
	heap.Push(&events, &simEntry{key: next.arrival})
	for len(events) > 0 {
		e := heap.Pop(&events).(*simEntry)
		now := e.key
		if e == completion {
			tardiness += max(now-e.job.target, 0)
		} else {
			if completion != nil {
				heap.Remove(&events, completion.index)
				completion.job.left = completion.key - now
				enqueue(completion.job)
			}
			enqueue(next)
			if arrived++; arrived < n {
				next = job(arrived)
				heap.Push(&events, &simEntry{key: next.arrival})
			}
		}
		for p == asets.ASETS && len(ready) > 0 && now+ready[0].job.left > ready[0].key {
			missed := heap.Pop(&ready).(*simEntry)
			missed.key = missed.job.left
			heap.Push(&late, missed)
		}
		from := &ready
		if len(late) > 0 && (len(ready) == 0 || now+late[0].key < ready[0].key) {
			from = &late
		}
		if completion = nil; len(*from) > 0 {
			completion = heap.Pop(from).(*simEntry)
			completion.key = now + completion.job.left
			heap.Push(&events, completion)
		}
	}
	return tardiness / float64(n)
}

// textbookServer shares cores by virtual time, and returns the mean tardiness.
// Its FIFO gate is a slice. For ASETS it borrows the real admitter.
func textbookServer(requests []sim.Request, classes []string, gate *sim.Gate, cores int) float64 {
	var (
		events, running       simHeap
		completion            *simEntry
		line                  []*simJob
		admitter              *admit.Admitter[*simJob]
		now, clock, tardiness float64
	)
	start := func(j *simJob) { heap.Push(&running, &simEntry{key: clock + j.left, job: j}) }
	if gate != nil && gate.Order == sim.ASETS {
		admitter = admit.New(*gate, offers.To(func(j *admit.Job[*simJob]) {
			admitter.Start(j, time.Duration(now))
			start(j.Owner)
		}))
	}
	speed := func() float64 { return min(1, float64(cores)/float64(len(running))) }
	arrive := func(r sim.Request) {
		j := &simJob{arrival: now, left: float64(r.Work), target: now + float64(r.Within)}
		switch {
		case admitter != nil:
			j.admitted = &admit.Job[*simJob]{Owner: j}
			admitter.Plan(j.admitted, admit.Request{Class: classes[r.Class], Target: r.Arrival + r.Within, Deadline: policy.Never}, r.Arrival)
			if admitter.Arrive(j.admitted, r.Arrival); j.admitted.Running() {
				start(j)
			}
		case gate == nil || len(running) < gate.Level:
			start(j)
		default:
			line = append(line, j)
		}
	}
	leave := func(j *simJob) {
		tardiness += max(now-j.target, 0)
		if len(line) > 0 {
			start(line[0])
			line = line[1:]
		} else if at := time.Duration(now); admitter != nil {
			admitter.Leave(j.admitted, at, policy.Finished)
			admitter.Dispatch(at)
		}
	}

	arrived := 0
	heap.Push(&events, &simEntry{key: float64(requests[0].Arrival)})
	for len(events) > 0 {
		e := heap.Pop(&events).(*simEntry)
		clock, now = clock+(e.key-now)*speed(), e.key
		if e == completion {
			leave(heap.Pop(&running).(*simEntry).job)
		} else {
			if completion != nil {
				heap.Remove(&events, completion.index)
			}
			arrive(requests[arrived])
			if arrived++; arrived < len(requests) {
				heap.Push(&events, &simEntry{key: float64(requests[arrived].Arrival)})
			}
		}
		if completion = nil; len(running) > 0 {
			completion = &simEntry{key: now + (running[0].key-clock)/speed()}
			heap.Push(&events, completion)
		}
	}
	return tardiness / float64(len(requests))
}

// BenchmarkSimAgainstRealTime sleeps through 20 s of bursty traffic behind a
// real gate, on the real clock, and sets the simulator's prediction beside it.
func BenchmarkSimAgainstRealTime(b *testing.B) {
	const level, stretch = 16, 20 // long enough sleeps that a timer's millisecond is small
	traffic := sim.Traffic{Classes: sim.Mix(level, sim.LogNormal(0.5)), Phases: sim.Bursts(), Duration: 20 * time.Second}
	for i := range traffic.Classes {
		c := &traffic.Classes[i]
		c.Sleep, c.Work, c.Rate, c.Within = stretch*c.Work, 0, c.Rate/stretch, stretch/4*c.Within
	}
	settings := sim.NewGate(sim.ASETS, level)
	settings.Limit = level
	predicted := sim.Scenario{Classes: traffic.Names(), Gates: []*sim.Gate{settings}, Backend: sim.Backend{Capacity: 1}}.Run(traffic.Requests(1))

	var (
		mu        sync.Mutex
		tardiness time.Duration
	)
	for b.Loop() {
		var all sync.WaitGroup
		gate, start := waggle.NewGate(waggle.Config{Limit: level, Level: level}), time.Now()
		for r := range traffic.Requests(1) {
			time.Sleep(r.Arrival - time.Since(start))
			all.Go(func() {
				ctx := waggle.With(b.Context(), waggle.Work{Class: traffic.Classes[r.Class].Name, Within: r.Within})
				if err := gate.Do(ctx, func(context.Context) error { time.Sleep(r.Sleep); return nil }); err != nil {
					b.Error(err)
				}
				mu.Lock()
				defer mu.Unlock()
				tardiness += max(time.Since(start)-r.Arrival-r.Within, 0)
			})
		}
		all.Wait()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1e3*predicted.MeanTardiness().Seconds(), "sim-tardiness-ms")
	b.ReportMetric(1e3*tardiness.Seconds()/float64(b.N*predicted.Requests), "real-tardiness-ms")
}
