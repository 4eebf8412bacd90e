package admit_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

const (
	ms    = time.Millisecond
	never = policy.Never
)

type job = admit.Job[string]

// A line is jobs as they arrived.
type line []*job

func (l *line) remove(j *job) *job {
	*l = slices.DeleteFunc(*l, func(k *job) bool { return k == j })
	return j
}

func (l *line) removeAny(random *rand.Rand) *job { return l.remove((*l)[random.IntN(len(*l))]) }

// A driver is an Admitter with a clock that the test moves.
type driver struct {
	*admit.Admitter[string]
	now, alarm       time.Duration
	started, refused line
}

func newDriver(c admit.Config) *driver {
	c.Limit = cmp.Or(c.Limit, 1000)
	c.Level, c.Room, c.MaxWait = cmp.Or(c.Level, c.Limit), cmp.Or(c.Room, 10_000), cmp.Or(c.MaxWait, never)
	d := &driver{now: time.Hour, alarm: never}
	d.Admitter = admit.New(c, d)
	return d
}

func (d *driver) Offer(j *job) {
	d.Start(j, d.now)
	d.started = append(d.started, j)
}

func (d *driver) Refused(j *job, _ admit.Refusal) { d.refused = append(d.refused, j) }
func (d *driver) SetAlarm(at time.Duration)       { d.alarm = at }
func (d *driver) Decided(capacity.Decision)       {}

// ring lets time pass until the alarm.
func (d *driver) ring() {
	d.now, d.alarm, d.started, d.refused = d.alarm, never, nil, nil
	d.Ring(d.now)
}

func (d *driver) offer(r admit.Request) *job {
	j := &job{Owner: r.Class}
	d.Plan(j, r, d.now)
	d.Arrive(j, d.now)
	return j
}

// arrive offers a job. A length of zero is left to its class.
func (d *driver) arrive(class string, length, within time.Duration) *job {
	return d.offer(admit.Request{Class: class, Length: length, Target: d.now + within, Deadline: never})
}

func (d *driver) short() *job { return d.arrive("short", ms, 20*ms) }
func (d *driver) long() *job  { return d.arrive("long", 200*ms, time.Second) }

func (d *driver) dispatch() (started line) {
	d.started, d.refused = nil, nil
	d.Dispatch(d.now)
	return d.started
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
		newDriver(admit.Config{}).Plan(&j, admit.Request{Length: c.length, Target: c.target, Deadline: c.deadline}, 0)
		if j.Target != c.want {
			t.Errorf("%+v: target is %v", c, j.Target)
		}
	}
}

func TestFullRoomTurnsAwayOnlyNewWork(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1, Room: 1})
	begun := admit.Request{Target: never, Deadline: never, Begun: true}
	wantStates(t, "rwiw", d.short(), d.short(), d.short(), d.offer(begun))
}

func TestWaitsEndByKind(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1, MaxWait: 30 * time.Second})
	start := d.now
	d.long()
	bounded := d.short()
	patient := d.offer(admit.Request{Target: never, Deadline: start + time.Hour})
	begun := d.offer(admit.Request{Target: never, Deadline: never, Begun: true})
	d.Moved(start + 20*time.Second)

	for _, want := range []struct {
		job *job
		at  time.Duration
	}{{bounded, start + 30*time.Second}, {begun, start + 50*time.Second}} {
		if d.ring(); d.now != want.at || !slices.Equal(d.refused, line{want.job}) {
			t.Fatalf("woke at %v, want the job to expire at just %v", d.now-start, want.at-start)
		}
	}
	wantStates(t, "iwi", bounded, patient, begun)
	if d.alarm != never {
		t.Error("a timer is wanted for work that has its own deadline")
	}
}

func TestPausedJobResumesWithWhatRemains(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1})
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
	config                   admit.Config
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
		r := admit.Request{Class: fmt.Sprint(random.IntN(30)), Target: never, Deadline: never, Begun: event == 0}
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
	h.dispatch()
	h.settle()
	return nil
}

// settle accounts for what the last dispatch did.
func (h *history) settle() {
	for _, j := range slices.Concat(h.started, h.refused) {
		h.place(h.waiting.remove(j))
	}
}

func (h *history) check() error {
	c, running, next := h.config, len(h.running), h.Next(h.now)
	mayKeep := c.Order == order.ASETS && c.Level == c.Limit && running == c.Limit-1 && running > 0
	overdue := func(j *job) bool { return j.Kind == admit.NoDeadline && h.now-j.Arrived >= c.MaxWait }
	switch {
	case h.Running() != running || h.Waiting() != len(h.waiting):
		return fmt.Errorf("it counts %d running and %d waiting", h.Running(), h.Waiting())
	case running > c.Limit || running > c.Level && c.Order != order.ASETS:
		return errors.New("too many run")
	case len(h.waiting) > 0 && running < c.Level && (!mayKeep || h.alarm > h.now+time.Second):
		return errors.New("work waits under the level")
	case next != nil && next.Owner != guess && h.now-next.Target <= order.StarvingAfter: // old credit is spent at the next event
		return fmt.Errorf("%+v may start, and waits", next)
	case slices.ContainsFunc(h.waiting, overdue):
		return errors.New("work waits past MaxWait")
	case h.alarm <= h.now:
		return errors.New("it asks to be woken in the past")
	case len(h.waiting) == 0 && (h.alarm != never || h.Backlog() != 0):
		return fmt.Errorf("nothing waits, but it wakes at %v with a backlog of %v", h.alarm, h.Backlog())
	}
	return nil
}

func TestRandomHistoriesKeepInvariants(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := admit.Config{Level: 1 + random.IntN(4), Room: 1 + random.IntN(40), MaxWait: 3 * time.Second}
		c.Limit = c.Level + []int{0, 0, 1, 100}[random.IntN(4)]
		if seed%4 == 0 {
			c.Order = order.Order(random.IntN(int(order.FCFS) + 1))
		}
		h := &history{driver: newDriver(c), config: c, random: random}
		for step := range 1000 {
			then := h.now + ticks(random, 2<<random.IntN(15))
			for h.alarm <= then {
				h.ring()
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
	d := newDriver(admit.Config{Limit: 1})
	running := d.short()
	for range 100 {
		d.short()
	}
	if n := testing.AllocsPerRun(1000, func() {
		left := running
		d.now += ms
		d.Leave(left, d.now, policy.Finished)
		d.started = d.started[:0]
		d.Dispatch(d.now)
		running = d.started[0]
		d.Plan(left, admit.Request{Class: "short", Target: never, Deadline: never}, d.now)
		d.Arrive(left, d.now)
	}); n != 0 {
		t.Errorf("%v allocations a job", n)
	}
}

func TestRerankKeepsAJobsPlaceInTies(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1})
	d.long()
	first, second := d.arrive("", time.Second, time.Hour), d.short()
	if d.Best(d.now) != second || d.Next(d.now) != nil {
		t.Fatal("the short job is not the best, or may pass the limit")
	}
	if d.Rerank(first, second.Target, second.Length); d.Best(d.now) != first || d.Backlog() != 2*ms {
		t.Errorf("the best is %+v, with a backlog of %v", d.Best(d.now), d.Backlog())
	}
}

func TestSplitStartsAPartAndLeavesTheWholeWaiting(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1})
	first, whole, part := d.short(), d.short(), new(job)
	d.Leave(first, d.now, policy.Finished)
	d.Split(whole, part, d.now)
	d.dispatch()
	wantStates(t, "wr", whole, part)
	d.finish(part, ms)
	wantStates(t, "ri", whole, part)
}

func TestOneStarvingJobIsFoundAmongManyTenants(t *testing.T) {
	const tenants = 500
	d := newDriver(admit.Config{Limit: 1})
	enqueue := func(tenant string, length time.Duration) *job {
		j := &job{Owner: tenant}
		d.Plan(j, admit.Request{Tenant: tenant, Length: length, Target: d.now, Deadline: never}, d.now)
		d.Enqueue(j, d.now)
		return j
	}
	for tenant := range tenants {
		enqueue(fmt.Sprint(tenant), ms)
	}
	long, start := enqueue(fmt.Sprint(tenants/2), 50*ms), d.now
	for j := d.dispatch()[0]; j != long; j = d.dispatch()[0] {
		if d.now += j.Length; d.now-start > 2*order.StarvingAfter {
			t.Fatal("the long job still waits") // its credit takes 700 ms to earn
		}
		d.Leave(j, d.now, policy.Finished)
		enqueue(j.Owner, j.Length)
	}
}

func ticks(random *rand.Rand, n int) time.Duration {
	return time.Duration(random.IntN(n)) * 10 * time.Microsecond
}

// With one slot nothing can overtake, and in under a second nothing starves. So
// the bands must choose as one plain queue does, which has an oracle of its own.
func TestAtLimitOneTheOrderIsAPlainQueues(t *testing.T) {
	for seed := range uint64(150) {
		rule := order.Order(seed % 5)
		random, d := rand.New(rand.NewPCG(seed, 0)), newDriver(admit.Config{Order: rule, Limit: 1})
		plain, twins := order.Queue[*job]{Order: rule}, map[*job]*order.Job[*job]{}
		var waiting line
		var running *job
		for step := range 1500 {
			d.now += ticks(random, 4)
			switch event := random.IntN(10); {
			case event < 7-step/300:
				j := d.arrive("", 1+ticks(random, 4<<random.IntN(8)), ticks(random, 1000))
				if running == nil {
					running = j
					break
				}
				waiting, twins[j] = append(waiting, j), &order.Job[*job]{Owner: j, Arrived: d.now, Target: j.Target, Length: j.Length}
				plain.Push(twins[j])
			case event == 9 && len(waiting) > 0:
				j := waiting.removeAny(random)
				d.Withdraw(j)
				plain.Remove(twins[j])
			case running != nil:
				var want line
				if next := plain.Pop(d.now); next != nil {
					want = line{waiting.remove(next.Owner)}
				}
				if got := d.finish(running, 0); !slices.Equal(got, want) {
					t.Fatalf("seed %d, step %d, at %v: got %+v, want %+v", seed, step, d.now, got, want)
				}
				if running = nil; want != nil {
					running = want[0]
				}
			}
		}
	}
}

// On one processor, 10 ms of work takes 20 ms beside other work.
func TestLengthsAreFreeOfCrowding(t *testing.T) {
	d := newDriver(admit.Config{Level: 1})
	long, short := d.long(), d.short()
	d.finish(short, 20*ms)
	d.finish(long, 190*ms)
	if s, l := short.Class.Length(), long.Class.Length(); s != 10*ms || l != 200*ms {
		t.Errorf("learned %v and %v, want 10ms and 200ms", s, l)
	}
}

func TestWaitingIsNoPartOfALength(t *testing.T) {
	d := newDriver(admit.Config{Limit: 1})
	long, short := d.long(), d.short()
	d.finish(long, 200*ms)
	if d.finish(short, 3*ms); short.Class.Length() != 3*ms {
		t.Errorf("learned %v, want 3ms", short.Class.Length())
	}
}
