package policy

import (
	"math/bits"
	"time"
)

// A band holds the lengths within one power of two microseconds. Overtaking
// compares bands, so it costs the same however many jobs there are.
type band uint8

const (
	// unmeasured is above every length: a guess may be overtaken, and never overtakes.
	unmeasured band = 27
	// free is where jobs wait that the level does not hold.
	free  = unmeasured + 1
	bands = free + 1
	// gap is how many bands apart short and long work are: four to sixteen times.
	gap = 3
	// overtakersPerSlot bounds the work above the level.
	overtakersPerSlot = 3
	// restless is how long nothing moves before a resting job is suspected.
	restless = 50 * time.Millisecond
	// longestKeep is how long a slot is kept after the last short arrival.
	longestKeep = time.Second
)

func bandOf(length time.Duration) band {
	return min(band(bits.Len64(uint64(length/time.Microsecond))), unmeasured-1)
}

func (b band) ceiling() time.Duration { return time.Microsecond << b }

// A crowd is the running jobs, counted by band.
type crowd[T any] struct {
	running   [bands]int32 // but for the exempt
	oldest    list[T]      // but for the exempt
	guessed   list[T]      // those in the unmeasured band
	newcomers uint64       // how many classes had been measured when guessed was last checked

	arrived   [bands]time.Duration // the latest arrival, or zero
	arrivals  [bands]uint32        // how many lately
	lately    uint32               // their sum, with the exempt
	keptUntil time.Duration        // when a kept slot comes free, or zero
}

func (c *crowd[T]) arrive(j *Job[T], now time.Duration) {
	if j.Class == nil || !j.Class.profile.exempt {
		b := usualBand(j)
		c.arrived[b] = max(now, 1)
		c.arrivals[b]++
	}
	if c.lately++; c.lately == 4096 {
		c.lately /= 2
		for i := range c.arrivals {
			c.arrivals[i] /= 2
		}
	}
}

// hasShorter reports whether a fair part of what arrives is much shorter than band b.
func (c *crowd[T]) hasShorter(b band) bool { return 16*sum(&c.arrivals, 0, int(b)-gap) > int(c.lately) }

func (c *crowd[T]) add(j *Job[T]) {
	if j.Class != nil {
		j.Class.profile.running++
	}
	if j.state&exempt != 0 {
		return
	}
	c.running[j.band]++
	c.oldest.add(queueChain, j)
	if j.band == unmeasured {
		c.guessed.add(admitterChain, j)
	}
}

func (c *crowd[T]) remove(j *Job[T]) {
	if j.Class != nil {
		j.Class.profile.running--
	}
	if j.state&exempt != 0 {
		return
	}
	c.running[j.band]--
	c.oldest.remove(queueChain, j)
	if j.band == unmeasured {
		c.guessed.remove(admitterChain, j)
	}
}

// sum adds up the counts of the bands from one up to, but not including, another.
func sum[N int32 | uint32](counts *[bands]N, from, to int) (total int) {
	end := min(max(to, 0), int(unmeasured))
	for _, n := range counts[min(max(from, 0), end):end] {
		total += int(n)
	}
	return total
}

// mayStart reports whether a job of band b may start now.
func (a *Admitter[T]) mayStart(b band, now time.Duration) bool {
	switch {
	case a.running >= a.limit:
		return false
	case a.shadow, a.running == a.resting, a.resting > 0 && now >= a.moved+restless:
		return true
	case a.running >= a.ceiling:
		return false
	case b == free:
		return true
	case a.crowdsItsKind(b), a.shortWorkOverflows(b):
		return false
	case a.keepsWorkersFed(b) && a.running+1 < a.ceiling:
		return true
	case a.counted()-a.overtakers < a.level:
		return a.running+1 < a.ceiling && !a.finder.firstCome || !a.keepsLastSlot(b, now)
	}
	return a.mayOvertake(b, now)
}

// mayOvertake stands in for preemption: short work starts if there would be
// room for it once all the much longer work was set aside.
func (a *Admitter[T]) mayOvertake(b band, now time.Duration) bool {
	if a.finder.level > 0 && now < a.finder.pressedUntil && 2*a.overtakers >= a.level {
		return false
	}
	if a.config.Order != ASETS || b == unmeasured || a.overtakers >= overtakersPerSlot*a.level {
		return false
	}
	a.recountMeasured()
	room := a.level
	if a.finder.probe.probing() {
		room = (room + 3) / 4
	}
	return sum(&a.crowd.running, 0, int(b+gap)) < room
}

// recountMeasured moves jobs that started on a guess to the band learned since,
// so that a class does not overtake itself.
func (a *Admitter[T]) recountMeasured() {
	c := &a.crowd
	if c.newcomers == a.Lengths.newcomers.samples {
		return
	}
	c.newcomers = a.Lengths.newcomers.samples
	for j := c.guessed.first; j != nil; {
		next := j.links[admitterChain].next
		if j.Class.Measured() {
			c.guessed.remove(admitterChain, j)
			c.running[unmeasured]--
			j.Length = j.Class.Length()
			j.band = bandOf(j.Length)
			c.running[j.band]++
		}
		j = next
	}
}

// keepsLastSlot reports whether the last slot is kept from a job of band b.
// Where the limit leaves no room to overtake, long work may not fill every slot
// while short work keeps arriving: within about one of the long job's lengths.
func (a *Admitter[T]) keepsLastSlot(b band, now time.Duration) bool {
	last := a.running+1 >= a.ceiling && a.level == a.ceiling
	if f := &a.finder; f.firstCome && f.level > 1 && a.counted() > 0 {
		last = last || a.counted()+1 >= int(f.capacity) // an overtaker would only wait for a worker
	}
	if !last || b == unmeasured {
		return false
	}
	a.recountMeasured()
	c := &a.crowd
	soonest := b // the band of the job that would free a slot first
	for r := range b {
		if c.running[r] > 0 {
			soonest = r
			break
		}
	}
	if soonest.ceiling() < MinAllowance {
		return false // so brief a wait makes nothing late
	}
	var latest time.Duration
	for _, at := range c.arrived[:soonest-gap+1] {
		latest = max(latest, at)
	}
	until := latest + min(soonest.ceiling(), longestKeep)
	if latest == 0 || until <= now {
		return false
	}
	if c.keptUntil == 0 || until < c.keptUntil {
		c.keptUntil = until
	}
	return true
}
