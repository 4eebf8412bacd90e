package policy_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

func TestWhatEachOutcomeTeaches(t *testing.T) {
	for _, c := range []struct {
		name         string
		outcome      policy.Outcome
		served, want time.Duration
	}{
		{"finished", policy.Finished, 20 * ms, 60 * ms},
		{"cut off late", policy.CutOff, 300 * ms, 200 * ms},
		{"a fast failure", policy.CutOff, ms, 100 * ms},
		{"void", policy.Void, time.Hour, 100 * ms},
	} {
		class := new(policy.Lengths).Class("search")
		class.Learn(100*ms, policy.Finished)
		if class.Learn(c.served, c.outcome); class.Length() != c.want {
			t.Errorf("%s: length is %v, want %v", c.name, class.Length(), c.want)
		}
	}
}

func TestLengthFollowsAChange(t *testing.T) {
	class := new(policy.Lengths).Class("search")
	for _, length := range []time.Duration{ms, 100 * ms, 10 * ms} {
		for range 100 {
			class.Learn(length, policy.Finished)
		}
		if (class.Length() - length).Abs() > length/20 {
			t.Errorf("after 100 jobs of %v, length is %v", length, class.Length())
		}
	}
}

func TestLengthIsNeverZero(t *testing.T) {
	class := new(policy.Lengths).Class("instant")
	if class.Learn(0, policy.Finished); class.Length() <= 0 {
		t.Errorf("length is %v", class.Length())
	}
}

func TestANewClassIsGuessedFromOtherNewcomers(t *testing.T) {
	var table policy.Lengths
	table.Class("a").Learn(10*ms, policy.Finished)
	table.Class("b").Learn(30*ms, policy.Finished)
	for range 100 {
		table.Class("a").Learn(10*ms, policy.Finished)
	}
	if c := table.Class("new"); c.Measured() || c.Length() != 20*ms {
		t.Errorf("measured %v, length %v; want a guess of 20ms", c.Measured(), c.Length())
	}
}

// On one processor, 10 ms of work takes 20 ms beside other work.
func TestLengthsAreFreeOfCrowding(t *testing.T) {
	d := newDriver(policy.Config{Level: 1})
	long, short := d.long(), d.short()
	d.finish(short, 20*ms)
	d.finish(long, 190*ms)
	if s, l := short.Class.Length(), long.Class.Length(); s != 10*ms || l != 200*ms {
		t.Errorf("learned %v and %v, want 10ms and 200ms", s, l)
	}
}

func TestWaitingIsNoPartOfALength(t *testing.T) {
	d := newDriver(policy.Config{Limit: 1})
	long, short := d.long(), d.short()
	d.finish(long, 200*ms)
	if d.finish(short, 3*ms); short.Class.Length() != 3*ms {
		t.Errorf("learned %v, want 3ms", short.Class.Length())
	}
}

func TestTableIsBoundedAndKeepsHotClasses(t *testing.T) {
	var table policy.Lengths
	hot := func(i int) *policy.Class { return table.Class("hot" + strconv.Itoa(i%100)) }
	for i := range 100 {
		hot(i).Learn(time.Second, policy.Finished)
	}
	for i := range 200_000 {
		table.Class(strconv.Itoa(i)).Learn(ms, policy.Finished)
		if i%10 == 0 && hot(i/10).Length() != time.Second {
			t.Fatalf("a hot class was forgotten after %d others", i)
		}
	}
	if n := len(table.Table()); n != policy.MaxClasses {
		t.Errorf("the table holds %d classes, want %d", n, policy.MaxClasses)
	}
}

func TestAForgottenClassStartsAfresh(t *testing.T) {
	var table policy.Lengths
	table.Class("cold").Learn(time.Second, policy.Finished)
	table.Class("cold")
	for i := range 5 * policy.MaxClasses {
		table.Class(strconv.Itoa(i))
	}
	if c := table.Class("cold"); c.Measured() || !slices.Contains(table.Table(), c) {
		t.Error("the table gave out a class that it no longer holds")
	}
}

func TestLongNamesAreCut(t *testing.T) {
	var table policy.Lengths
	prefix := strings.Repeat("x", policy.MaxClassName)
	if a, b := table.Class(prefix+"a"), table.Class(prefix+"b"); a != b || a.Name() != prefix {
		t.Errorf("got classes %q and %q", a.Name(), b.Name())
	}
}
