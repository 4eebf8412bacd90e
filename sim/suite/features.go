package suite

import (
	"fmt"
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
)

// A Feature is something that a Case drew, beyond a mix of classes on cores or workers.
type Feature struct{ Name, Detail string }

func (c *Case) note(name, format string, args ...any) {
	for i, arg := range args {
		if t, ok := arg.(time.Duration); ok {
			args[i] = t.Round(10 * time.Microsecond)
		}
	}
	c.Features = append(c.Features, Feature{name, fmt.Sprintf(format, args...)})
}

func (c *Case) add(class sim.Class, sigma float64) {
	class.Spread = sim.LogNormal(sigma)
	c.Traffic.Classes, c.Sigmas = append(c.Traffic.Classes, class), append(c.Sigmas, sigma)
}

// working returns the classes that use the back end.
func (c *Case) working() (classes []*sim.Class) {
	for i := range c.Traffic.Classes {
		if c.Traffic.Classes[i].Work > 0 {
			classes = append(classes, &c.Traffic.Classes[i])
		}
	}
	return classes
}

// rate returns the arrivals a second of the working classes, at load 1.
func (c *Case) rate() (sum float64) {
	for _, class := range c.working() {
		sum += class.Rate
	}
	return sum
}

// drawFewLongRequests slows everything down, to a few requests a second or until the longest takes 10 s.
func (c *Case) drawFewLongRequests(d dice) {
	working := c.working()
	stretch := max(min(c.rate()/d.scale(1, 5), 10/working[len(working)-1].Work.Seconds()), 1)
	for _, class := range working {
		class.Work, class.Within = inSeconds(class.Work.Seconds()*stretch), inSeconds(class.Within.Seconds()*stretch)
	}
	each(c.Traffic.Classes, func(class *sim.Class) { class.Rate /= stretch })
	c.Traffic.Duration = min(inSeconds(c.Traffic.Duration.Seconds()*stretch), longestCase).Round(time.Second)
	c.note("few long requests", "%.3g a second", c.rate())
}

// drawFeatures draws each feature by itself, so that they come in every
// combination. None raises the lasting load on the back end by much.
func (c *Case) drawFeatures(d dice) {
	for _, f := range []struct {
		chance float64
		draw   func(dice)
	}{
		{0.12, c.drawBatches}, {0.15, c.drawColdCache}, {0.2, c.drawSlowDependency}, {0.15, c.drawWarmUp},
		{0.12, c.drawCall}, {0.12, c.drawClosedLoop}, {0.12, c.drawRoutes}, {0.15, c.drawLock},
		{0.12, c.drawLongPolls}, {0.4, c.drawSharedCores}, {0.06, c.drawNoLimit}, {0.12, c.drawAutoscaler},
		{0.15, c.drawPauses}, {0.3, c.drawBystander}, {0.15, c.drawRetries},
	} {
		if d.chance(f.chance) {
			f.draw(d)
		}
	}
}

// drawBatches keeps the throughput: a full batch takes the mean length.
func (c *Case) drawBatches(d dice) {
	b, fixed := &c.Backend, d.between(0.3, 0.9)
	b.Kind, b.Overhead = sim.Batching, inSeconds(fixed*float64(b.Capacity)/c.rate())
	for _, class := range c.working() {
		class.Work = inSeconds(class.Work.Seconds() * (1 - fixed) / float64(b.Capacity))
		class.Within += 2 * b.Overhead
	}
	c.note("batches", "each takes %v besides its work", b.Overhead)
}

// episode draws a stretch in the middle of the run.
func (c *Case) episode(d dice) sim.Episode {
	run := c.Traffic.Duration.Seconds()
	return sim.Episode{From: inSeconds(run * d.between(0.2, 0.5)), For: inSeconds(run * d.between(0.1, 0.4))}
}

func (c *Case) drawColdCache(d dice) {
	e, class := c.episode(d), &c.Traffic.Classes[0]
	e.Sleep, e.Spared, e.Fades = inSeconds(d.scale(0.02, 0.5)), d.between(0, 0.7), true
	class.Episodes = append(class.Episodes, e)
	c.note("cold cache", "from %v, %.0f%% of %s miss and wait %v, fading over %v", e.From, 100*(1-e.Spared), class.Name, e.Sleep, e.For)
}

func (c *Case) drawSlowDependency(d dice) {
	e, classes, which := c.episode(d), c.working(), "every working class"
	if e.Sleep = inSeconds(d.scale(0.05, 10)); d.chance(0.6) {
		classes = classes[d.IntN(len(classes)):][:1]
		which = classes[0].Name
	}
	for _, class := range classes {
		class.Episodes = append(class.Episodes, e)
	}
	c.note("slow dependency", "from %v for %v, %s waits %v more", e.From, e.For, which, e.Sleep)
}

func (c *Case) drawWarmUp(d dice) {
	e := sim.Episode{For: inSeconds(d.scale(2, 15)), Slowdown: d.between(2, 6), Fades: true}
	for _, class := range c.working() {
		class.Episodes = append(class.Episodes, e)
	}
	c.note("warm-up", "lengths start %.1f times longer, fading over %v", e.Slowdown, e.For)
}

// drawCall moves half of the longest class's work into a call.
func (c *Case) drawCall(dice) {
	last := len(c.working()) - 1
	outer := &c.Traffic.Classes[last]
	outer.Work /= 2
	inner := sim.Class{Name: "inner", Work: outer.Work, Spread: outer.Spread, Within: outer.Within}
	outer.Calls = inner.Name
	if c.Backend.Kind == sim.Batching { // a call takes a place in a batch too
		outer.Rate /= 2
	}
	c.note("calls itself", "%s calls %s through its own gate", outer.Name, inner.Name)
	c.Traffic.Classes, c.Sigmas = slices.Insert(c.Traffic.Classes, 0, inner), slices.Insert(c.Sigmas, 0, c.Sigmas[last])
}

func (c *Case) drawClosedLoop(d dice) {
	pool := &sim.Pool{Clients: int(float64(c.Backend.Capacity) * d.scale(2, 60))}
	pool.Think = inSeconds(float64(pool.Clients) / (c.rate() * d.scale(0.3, 10)))
	for _, class := range c.working() {
		class.Pool = pool
	}
	c.note("closed loop", "%d clients that think for %v send the working classes, whatever the load", pool.Clients, pool.Think)
}

// drawRoutes splits each class into routes of Zipf rates and unlike lengths.
func (c *Case) drawRoutes(d dice) {
	classes, sigmas, n := c.Traffic.Classes, c.Sigmas, int(d.scale(30, 600))/len(c.working())
	c.Traffic.Classes, c.Sigmas = nil, nil
	for i, class := range classes {
		if class.Work == 0 || class.Rate == 0 {
			c.add(class, sigmas[i])
			continue
		}
		factors, rate, load := make([]float64, n), 0.0, 0.0
		for k := range factors {
			factors[k] = d.scale(1, 10)
			rate, load = rate+1/float64(k+1), load+factors[k]/float64(k+1)
		}
		for k, factor := range factors {
			r, longer := class, factor*rate/load
			r.Name, r.Rate = fmt.Sprint(class.Name, k+1), class.Rate/float64(k+1)/rate
			r.Work, r.Within = inSeconds(r.Work.Seconds()*longer), inSeconds(r.Within.Seconds()*max(longer, 1))
			c.add(r, sigmas[i])
		}
	}
	c.note("many routes", "each working class is %d routes with Zipf rates", n)
}

func (c *Case) drawLock(d dice) {
	rate := c.rate() * d.scale(0.02, 0.3)
	locked := inSeconds(min(d.between(0.5, 1)/rate, 0.5))
	c.add(sim.Class{Name: "hot", Rate: rate, Locked: locked, Within: max(20*locked, 10*ms)}, 0.5)
	c.note("hot row", "hot holds one lock for %v", locked)
}

func (c *Case) drawLongPolls(d dice) {
	quiet, pool := c.episode(d), &sim.Pool{Clients: int(d.scale(50, 600))}
	quiet.Sleep = inSeconds(d.between(10, 30))
	usual := max(inSeconds(d.scale(0.5, 5)), c.Traffic.Duration/100)
	c.add(sim.Class{Name: "poll", Rate: 1, Pool: pool, Sleep: usual, Episodes: []sim.Episode{quiet}, Within: 2 * time.Minute}, 0.2)
	c.note("long polls", "%d clients poll, and from %v for %v each poll waits %v more", pool.Clients, quiet.From, quiet.For, quiet.Sleep)
}

func (c *Case) drawSharedCores(d dice) {
	if b := &c.Backend; b.Kind == sim.FirstCome {
		b.Cores, b.Capacity = float64(b.Capacity), int(float64(b.Capacity)*d.scale(2, 8))
		c.note("workers share cores", "%v", *b)
	}
}

func (c *Case) drawNoLimit(d dice) {
	if c.Backend.Kind != sim.Sharing || slices.ContainsFunc(c.working(), func(class *sim.Class) bool { return class.Pool != nil }) {
		return
	}
	e := c.episode(d)
	c.Backend.Capacity, e.Slowdown = sim.NoKnee, d.between(2, 10)
	for _, class := range c.working() {
		class.Episodes = append(slices.Clip(class.Episodes), e)
	}
	c.note("slower upstream", "it has no limit, and from %v for %v is %.1f times slower", e.From, e.For, e.Slowdown)
}

func (c *Case) drawAutoscaler(d dice) {
	b := &c.Backend
	if b.Kind == sim.Batching || b.Capacity == sim.NoKnee {
		return
	}
	a := sim.Autoscaler{Every: inSeconds(d.scale(2, 15)), Target: d.between(0.5, 0.8), Min: max(b.Capacity/4, 1), Max: 2 * b.Capacity}
	b.Autoscaler = a
	c.note("autoscaling", "from %d to %d, every %v, aiming at %.0f%% busy", a.Min, a.Max, a.Every, 100*a.Target)
}

// drawPauses leaves an autoscaled back end alone, since a Change sets the capacity.
func (c *Case) drawPauses(d dice) {
	if c.Backend.Autoscaler.Every > 0 {
		return
	}
	every := inSeconds(d.scale(3, 25))
	lasting := inSeconds(every.Seconds() * d.scale(0.005, 0.08))
	c.Backend.Changes = pauses(c.Backend.Capacity, every, lasting, c.Traffic.Duration)
	c.note("pauses", "for %v in every %v", lasting, every)
}

func (c *Case) drawBystander(d dice) {
	sleep := inSeconds(d.scale(0.002, 0.1))
	c.add(sim.Class{Name: unrelatedName, Rate: c.rate() * d.scale(0.01, 0.1), Steady: true, Sleep: sleep, Within: 10 * sleep}, 0.5)
	c.note("unrelated route", "it waits %v elsewhere", sleep)
}

func (c *Case) drawRetries(d dice) {
	retries, backoff := 1+d.IntN(3), inSeconds(d.scale(0.01, 1))
	each(c.Traffic.Classes, func(class *sim.Class) { class.Retries, class.Backoff = retries, backoff })
	c.note("retries", "up to %d, the first after %v", retries, backoff)
}

// drawDeadlines gives each class longer than its slowest request took with no
// queue, so that side's run stands as it was played.
func (c *Case) drawDeadlines(d dice, ungated side) {
	margin := d.scale(1.2, 4)
	for i := range c.Traffic.Classes {
		class := &c.Traffic.Classes[i]
		class.Timeout = max(inSeconds(margin*ungated.classes[i].slowest.Seconds()), class.Within, time.Second)
	}
	fate := "runs on past them"
	if c.Backend.Cancels = d.chance(0.5); c.Backend.Cancels {
		fate = "stops at them"
	}
	c.note("deadlines", "at least %.1f times each class's slowest request with no queue, and work %s", margin, fate)
}
