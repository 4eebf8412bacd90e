package admit_test

import (
	"testing"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

func TestShortWorkOvertakesOnlyLongWork(t *testing.T) {
	d := newDriver(admit.Config{Level: 2})
	wantStates(t, "rrw", d.long(), d.long(), d.long())
	first, second, third := d.short(), d.short(), d.short()
	wantStates(t, "rrw", first, second, third)
	if started := d.finish(first, ms); len(started) != 1 || started[0] != third {
		t.Errorf("started %v, want only the third short job", started)
	}
}

func TestOvertakersDoNotHoldUpTheLevel(t *testing.T) {
	d := newDriver(admit.Config{Level: 1})
	first, second, short := d.long(), d.long(), d.short()
	d.finish(first, 0)
	wantStates(t, "rr", second, short)
}

func TestOvertakingIsBounded(t *testing.T) {
	for _, c := range []struct {
		name   string
		config admit.Config
		want   string
	}{
		{"by four times the level", admit.Config{Level: 1}, "rrrrw"},
		{"by the limit", admit.Config{Level: 1, Limit: 2}, "rrwww"},
		{"to ASETS", admit.Config{Level: 1, Order: order.SRPT}, "rwwww"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newDriver(c.config)
			var jobs line
			for length := 100 * time.Second; len(jobs) < 5; length /= 20 {
				jobs = append(jobs, d.arrive("", length, 0))
			}
			wantStates(t, c.want, jobs...)
		})
	}
}

func TestAGuessIsOvertakenAndNeverOvertakes(t *testing.T) {
	d := newDriver(admit.Config{Level: 1})
	wantStates(t, "rw", d.long(), d.arrive("new", 0, 0))
	d = newDriver(admit.Config{Level: 1})
	wantStates(t, "rr", d.arrive("new", 0, 0), d.short())
}

func TestAWaitingGuessOvertakesOnceMeasured(t *testing.T) {
	d := newDriver(admit.Config{Level: 1})
	long, j := d.long(), d.arrive("new", 0, 0)
	j.Class.Learn(ms, policy.Finished)
	d.dispatch()
	wantStates(t, "rr", long, j)
}

func TestAClassDoesNotOvertakeItself(t *testing.T) {
	d := newDriver(admit.Config{Level: 2})
	var jobs line
	for range 5 {
		jobs = append(jobs, d.arrive("new", 0, 0))
	}
	d.finish(jobs[0], ms)
	wantStates(t, "irrww", jobs...)
}

func TestLastSlotIsKeptWhileShortWorkArrives(t *testing.T) {
	d := newDriver(admit.Config{Limit: 2})
	d.finish(d.short(), ms)
	first, second := d.long(), d.long()
	for range 20 {
		d.now += 10 * ms
		short := d.short()
		wantStates(t, "rwr", first, second, short)
		d.finish(short, ms)
	}

	// No more comes, and no event but the time frees the slot.
	for until := d.now + 400*ms; second.Waiting() && d.alarm <= until; {
		d.ring()
	}
	wantStates(t, "rr", first, second)
}

func TestNoSlotIsKeptWithoutNeed(t *testing.T) {
	t.Run("no short work", func(t *testing.T) {
		d := newDriver(admit.Config{Limit: 2})
		wantStates(t, "rr", d.long(), d.long())
	})
	for name, c := range map[string]struct {
		config admit.Config
		length time.Duration
		want   string
	}{
		"the only slot":     {admit.Config{Limit: 1}, 200 * ms, "rw"},
		"room to overtake":  {admit.Config{Limit: 3, Level: 2}, 200 * ms, "rr"},
		"a harmless wait":   {admit.Config{Limit: 2}, 4 * ms, "rr"},
		"a textbook order":  {admit.Config{Limit: 2, Order: order.EDF}, 200 * ms, "rr"},
		"a slot besides it": {admit.Config{Limit: 3}, 200 * ms, "rr"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDriver(c.config)
			d.finish(d.arrive("", ms/100, 0), 0)
			wantStates(t, c.want, d.arrive("", c.length, 0), d.arrive("", c.length, 0))
		})
	}
}

// flood keeps the level full of urgent 1 ms jobs, with more always waiting. It
// returns when each of the victims, which arrive together, started.
func flood(c admit.Config, victims int) (d *driver, waits []time.Duration) {
	d = newDriver(c)
	type run struct {
		job *job
		end time.Duration
	}
	var running []run
	for range 3 * d.Level() {
		if j := d.arrive("short", ms, 0); j.Running() {
			running = append(running, run{j, d.now + ms})
		}
	}
	start := d.now
	for i := range victims {
		d.arrive("long", 200*ms, time.Second+time.Duration(i))
	}
	for len(waits) < victims && d.now < start+time.Minute {
		d.now += ms
		var next []run
		for _, r := range running {
			if r.end > d.now {
				next = append(next, r)
				continue
			}
			started := d.finish(r.job, 0)
			if j := d.arrive("short", ms, 0); j.Running() {
				started = append(started, j)
			}
			for _, j := range started {
				next = append(next, run{j, d.now + j.Length})
				if j.Owner == "long" {
					waits = append(waits, d.now-start)
				}
			}
		}
		running = next
	}
	return d, waits
}

func TestNothingStarves(t *testing.T) {
	for _, c := range []admit.Config{{Limit: 1}, {Limit: 2}, {Level: 1}, {Level: 8}} {
		d, waits := flood(c, 5)
		if len(waits) != 5 {
			t.Fatalf("%+v: %d of 5 long jobs started in a minute", c, len(waits))
		}
		// A second past its target, each earns its length from 7% of the service.
		earn := time.Duration(float64(200*ms) / 0.07 / float64(d.Level()))
		for i, wait := range waits {
			earned := earn * time.Duration(i+1)
			if wait < 2*time.Second+earned*8/10 || wait > 2*time.Second+earned*12/10 {
				t.Errorf("%+v: long job %d waited %v, want about %v", c, i, wait, 2*time.Second+earned)
			}
		}
	}
}

func TestTheFloodStarvesPlainSRPT(t *testing.T) {
	if _, waits := flood(admit.Config{Limit: 1, Order: order.SRPT}, 1); len(waits) > 0 {
		t.Errorf("the long job started after %v, so the flood tests no guard", waits[0])
	}
}

func TestStarvingWorkGoesOldestFirst(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1})
	running, older, shorter := d.short(), d.arrive("", 400*ms, 0), d.arrive("", 50*ms, ms)
	for older.Waiting() && shorter.Waiting() {
		d.arrive("short", ms, 0)
		running = d.finish(running, ms)[0]
	}
	wantStates(t, "rw", older, shorter)
}
