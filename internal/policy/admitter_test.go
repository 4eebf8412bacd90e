package policy_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A driver is an Admitter with a clock that the test moves.
type driver struct {
	*policy.Admitter[string]
	now time.Duration
}

func newDriver(c policy.Config) *driver {
	c.Limit = cmp.Or(c.Limit, 1000)
	c.Level, c.Room, c.MaxWait = cmp.Or(c.Level, c.Limit), cmp.Or(c.Room, 10_000), cmp.Or(c.MaxWait, never)
	return &driver{policy.NewAdmitter[string](c), time.Hour}
}

func (d *driver) offer(r policy.Request) *job {
	j := &job{Owner: r.Class}
	d.Plan(j, r, d.now)
	d.Arrive(j, d.now)
	return j
}

// arrive offers a job. A length of zero is left to its class.
func (d *driver) arrive(class string, length, within time.Duration) *job {
	return d.offer(policy.Request{Class: class, Length: length, Target: d.now + within, Deadline: never})
}

func (d *driver) short() *job { return d.arrive("short", ms, 20*ms) }
func (d *driver) long() *job  { return d.arrive("long", 200*ms, time.Second) }

func (d *driver) dispatch() (started line) {
	for j := d.Next(d.now); j != nil; j = d.Next(d.now) {
		started = append(started, j)
	}
	return started
}

// finish lets time pass, ends j, and returns what starts then.
func (d *driver) finish(j *job, after time.Duration) line {
	d.now += after
	d.Leave(j, d.now, policy.Finished)
	return d.dispatch()
}

// wantStates checks jobs against a letter each: running, waiting or idle.
func wantStates(t *testing.T, want string, jobs ...*job) {
	t.Helper()
	got := make([]byte, len(jobs))
	for i, j := range jobs {
		switch {
		case j.Running():
			got[i] = 'r'
		case j.Waiting():
			got[i] = 'w'
		default:
			got[i] = 'i'
		}
	}
	if string(got) != want {
		t.Fatalf("states are %s, want %s", got, want)
	}
}

func TestDefaultTargetAndDeadline(t *testing.T) {
	for _, c := range []struct{ length, target, deadline, want time.Duration }{
		{50 * ms, never, never, 200 * ms},
		{ms, never, never, 10 * ms},
		{50 * ms, never, 70 * ms, 70 * ms},
		{50 * ms, never, time.Second, 200 * ms},
		{50 * ms, time.Second, never, time.Second},
		{50 * ms, time.Second, 300 * ms, 300 * ms},
		{never, never, never, 4 * policy.MaxLength},
	} {
		var j job
		newDriver(policy.Config{}).Plan(&j, policy.Request{Length: c.length, Target: c.target, Deadline: c.deadline}, 0)
		if j.Target != c.want {
			t.Errorf("%+v: target is %v", c, j.Target)
		}
	}
}

func TestFullRoomTurnsAwayOnlyNewWork(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1, Room: 1})
	begun := policy.Request{Target: never, Deadline: never, Begun: true}
	wantStates(t, "rwiw", d.short(), d.short(), d.short(), d.offer(begun))
}

func TestWaitsEndByPatience(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1, MaxWait: 30 * time.Second})
	start := d.now
	d.long()
	bounded := d.short()
	patient := d.offer(policy.Request{Target: never, Deadline: start + time.Hour})
	begun := d.offer(policy.Request{Target: never, Deadline: never, Begun: true})
	d.Moved(start + 20*time.Second)

	for _, want := range []struct {
		job *job
		at  time.Duration
	}{{bounded, start + 30*time.Second}, {begun, start + 50*time.Second}} {
		if at := d.Wake(); at != want.at || d.Expire(at-1) != nil || d.Expire(at) != want.job {
			t.Fatalf("woke at %v, want the job to expire at just %v", at-start, want.at-start)
		}
	}
	wantStates(t, "iwi", bounded, patient, begun)
	if d.Wake() != never {
		t.Error("a timer is wanted for work that has its own deadline")
	}
}

func TestPausedJobResumesWithWhatRemains(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1})
	j := d.arrive("report", 100*ms, 0)
	rival := d.arrive("rival", 50*ms, 0)
	d.now += 70 * ms
	d.Pause(j, d.now)
	d.now += time.Second / 2
	d.Enqueue(j, d.now)
	d.dispatch()
	wantStates(t, "rw", j, rival)

	d.finish(j, 30*ms)
	if got := j.Class.Length(); got != 100*ms {
		t.Errorf("learned %v, want the 100ms that it ran", got)
	}
}

// A history drives an Admitter at random, and keeps its own account of the jobs.
type history struct {
	*driver
	config                   policy.Config
	random                   *rand.Rand
	waiting, running, paused line
}

// guess marks a job that came before its class was measured. It gets its length
// on reaching the head of such jobs, so time alone can free it to overtake.
const guess = "guess"

func (h *history) place(j *job) {
	switch {
	case j.Running():
		h.running = append(h.running, j)
	case j.Waiting():
		h.waiting = append(h.waiting, j)
	}
}

func (h *history) event() error {
	random := h.random
	switch event := random.IntN(20); {
	case event < 9:
		r := policy.Request{Class: fmt.Sprint(random.IntN(30)), Target: never, Deadline: never, Begun: event == 0}
		if random.IntN(3) > 0 {
			r.Length = 10 * time.Microsecond << random.IntN(16)
		}
		if event == 1 {
			r.Deadline = h.now + time.Minute
		}
		j := h.offer(r)
		if r.Length == 0 && !j.Class.Measured() {
			j.Owner = guess
		}
		if !j.Running() && !j.Waiting() && (r.Begun || len(h.waiting) < h.config.Room) {
			return fmt.Errorf("%+v was refused with %d waiting", r, len(h.waiting))
		}
		if j.Waiting() && !r.Begun && len(h.waiting) >= h.config.Room {
			return fmt.Errorf("%+v waits in a full room", r)
		}
		h.place(j)
		return nil // an arrival needs no dispatch
	case event < 15 && len(h.running) > 0:
		h.Leave(h.running.removeAny(random), h.now, policy.Outcome(random.IntN(3)))
	case event == 15 && len(h.waiting) > 0:
		h.Withdraw(h.waiting.removeAny(random))
	case event == 16 && len(h.running) > 0:
		j := h.running.removeAny(random)
		h.Pause(j, h.now)
		h.paused = append(h.paused, j)
	case event > 16 && len(h.paused) > 0:
		j := h.paused.removeAny(random)
		h.Enqueue(j, h.now)
		h.place(j)
	}
	h.settle()
	return nil
}

func (h *history) settle() {
	for j := h.Expire(h.now); j != nil; j = h.Expire(h.now) {
		h.waiting.remove(j)
	}
	for _, j := range h.dispatch() {
		h.place(h.waiting.remove(j))
	}
}

func (h *history) check() error {
	c, running, next := h.config, len(h.running), h.Peek(h.now)
	mayKeep := c.Order == policy.ASETS && c.Level == c.Limit && running == c.Limit-1 && running > 0
	overdue := func(j *job) bool { return j.Patience == policy.Bounded && h.now-j.Arrived >= c.MaxWait }
	switch {
	case h.Running() != running || h.Waiting() != len(h.waiting):
		return fmt.Errorf("it counts %d running and %d waiting", h.Running(), h.Waiting())
	case running > c.Limit || running > c.Level && c.Order != policy.ASETS:
		return errors.New("too many run")
	case len(h.waiting) > 0 && running < c.Level && (!mayKeep || h.Wake() > h.now+time.Second):
		return errors.New("work waits under the level")
	case next != nil && next.Owner != guess && h.now-next.Target <= policy.StarvingAfter: // old credit is spent at the next event
		return fmt.Errorf("%+v may start, and waits", next)
	case slices.ContainsFunc(h.waiting, overdue):
		return errors.New("work waits past MaxWait")
	case h.Wake() <= h.now:
		return errors.New("it asks to be woken in the past")
	case len(h.waiting) == 0 && (h.Wake() != never || h.Backlog() != 0):
		return fmt.Errorf("nothing waits, but it wakes at %v with a backlog of %v", h.Wake(), h.Backlog())
	}
	return nil
}

func TestRandomHistoriesKeepInvariants(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := policy.Config{Level: 1 + random.IntN(4), Room: 1 + random.IntN(40), MaxWait: 3 * time.Second}
		c.Limit = c.Level + []int{0, 0, 1, 100}[random.IntN(4)]
		if seed%4 == 0 {
			c.Order = policy.Order(random.IntN(len(oracles)))
		}
		h := &history{driver: newDriver(c), config: c, random: random}
		for step := range 1000 {
			then := h.now + ticks(random, 2<<random.IntN(15))
			for h.Wake() <= then {
				h.now = h.Wake()
				h.settle()
			}
			h.now = then
			if err := cmp.Or(h.event(), h.check()); err != nil {
				t.Fatalf("seed %d, step %d, %+v, %d running and %d waiting: %v", seed, step, c, len(h.running), len(h.waiting), err)
			}
		}
	}
}

func TestSteadyQueueingAllocatesNothing(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1})
	running := d.short()
	for range 100 {
		d.short()
	}
	if n := testing.AllocsPerRun(1000, func() {
		left := running
		d.now += ms
		d.Leave(left, d.now, policy.Finished)
		running = d.Next(d.now)
		d.Plan(left, policy.Request{Class: "short", Target: never, Deadline: never}, d.now)
		d.Arrive(left, d.now)
	}); n != 0 {
		t.Errorf("%v allocations a job", n)
	}
}

func TestRerankKeepsAJobsPlaceInTies(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1})
	d.long()
	first, second := d.arrive("", time.Second, time.Hour), d.short()
	if d.Best(d.now) != second || d.Peek(d.now) != nil {
		t.Fatal("the short job is not the best, or may pass the limit")
	}
	if d.Rerank(first, second.Target, second.Length); d.Best(d.now) != first || d.Backlog() != 2*ms {
		t.Errorf("the best is %+v, with a backlog of %v", d.Best(d.now), d.Backlog())
	}
}

func TestSplitStartsAPartAndLeavesTheWholeWaiting(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1})
	first, whole, part := d.short(), d.short(), new(job)
	d.Leave(first, d.now, policy.Finished)
	d.Split(whole, part, d.now)
	d.dispatch()
	wantStates(t, "wr", whole, part)
	d.finish(part, ms)
	wantStates(t, "ri", whole, part)
}
