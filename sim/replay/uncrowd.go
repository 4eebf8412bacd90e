package replay

import (
	"time"

	"github.com/waggle/waggle/internal/event"
	"github.com/waggle/waggle/sim"
)

// uncrowded is what each request of a log would have taken alone.
type uncrowded struct {
	partition
	work  []time.Duration
	found []int32 // how many were in progress when it arrived
	// jumped counts the requests that ended before a first-come back end could
	// have begun them. They keep their logged durations.
	jumped int
	// borrowed counts the requests whose work is that of another, and
	// lendersCrowd sums how full the back end was around the work that was kept.
	borrowed     int
	lendersCrowd float64
}

// uncrowd inverts the back end: played at the log's own rate with no queue, the
// work that it returns takes the durations that were logged.
func uncrowd(log *Log, b sim.Backend) uncrowded {
	u := uncrowded{work: make([]time.Duration, len(log.Requests)), found: make([]int32, len(log.Requests))}
	if b.Kind == sim.Sharing {
		u.fromCores(log, b.Capacity)
	} else {
		u.fromWorkers(log, b.Capacity)
	}
	if b.Kind != sim.Sharing && blurred(log) {
		u.partition = newPartition(log, func(i int) time.Duration { return duration(log, log.Requests[i]) })
		u.borrowFromCalm(log, b.Capacity)
	} else {
		u.partition = newPartition(log, func(i int) time.Duration { return u.work[i] })
	}
	return u
}

// duration is r's as logged. A zero stands for less than the log's resolution.
func duration(log *Log, r Request) time.Duration {
	return max(r.Duration, log.DurationResolution/2, 1)
}

// sweep calls begin and end for each request in order of time, with the number
// in progress just before.
func (u *uncrowded) sweep(log *Log, begin, end func(id event.ID, now time.Duration, inProgress int)) {
	var ends event.Agenda
	endUntil := func(until time.Duration) {
		for ends.Due() <= until {
			now, n := ends.Due(), ends.Len()
			end(ends.Pop(), now, n)
		}
	}
	for i, r := range log.Requests {
		endUntil(r.Start)
		u.found[i] = int32(ends.Len())
		begin(event.ID(i), r.Start, ends.Len())
		ends.Add(event.ID(i), r.Start+duration(log, r))
	}
	endUntil(event.Never - 1)
}

// fromCores gives each request the share of the cores that it had. Until it
// ends, its work holds the clock's reading when it began.
func (u *uncrowded) fromCores(log *Log, cores int) {
	clock := event.ShareClock{Cores: float64(cores)}
	u.sweep(log, func(id event.ID, now time.Duration, n int) {
		u.work[id] = time.Duration(clock.Advance(now, n))
	}, func(id event.ID, now time.Duration, n int) {
		u.work[id] = max(time.Duration(clock.Advance(now, n))-u.work[id], 1)
	})
}

// fromWorkers counts a request's time from when it became one of the oldest in
// progress. Its work is zero while it waits, and set by the time it ends.
func (u *uncrowded) fromWorkers(log *Log, workers int) {
	var arrived, oldest event.ID // every request before oldest has had a worker, or ended
	hire := func(now time.Duration) {
		for ; workers > 0 && oldest < arrived; oldest++ {
			if r := log.Requests[oldest]; u.work[oldest] == 0 {
				u.work[oldest] = max(r.Start+duration(log, r)-now, 1)
				workers--
			}
		}
	}
	u.sweep(log, func(_ event.ID, now time.Duration, _ int) {
		arrived++
		hire(now)
	}, func(id event.ID, now time.Duration, _ int) {
		if id >= oldest {
			u.work[id] = duration(log, log.Requests[id])
			u.jumped++
			return
		}
		workers++
		hire(now)
	})
}
