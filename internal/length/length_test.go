package length_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
)

const ms = time.Millisecond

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
		class := new(length.Table[struct{}]).Class("search")
		class.Learn(100*ms, policy.Finished)
		if class.Learn(c.served, c.outcome); class.Length() != c.want {
			t.Errorf("%s: length is %v, want %v", c.name, class.Length(), c.want)
		}
	}
}

func TestLengthFollowsAChange(t *testing.T) {
	class := new(length.Table[struct{}]).Class("search")
	for _, took := range []time.Duration{ms, 100 * ms, 10 * ms} {
		for range 100 {
			class.Learn(took, policy.Finished)
		}
		if (class.Length() - took).Abs() > took/20 {
			t.Errorf("after 100 jobs of %v, length is %v", took, class.Length())
		}
	}
}

func TestLengthIsNeverZero(t *testing.T) {
	class := new(length.Table[struct{}]).Class("instant")
	if class.Learn(0, policy.Finished); class.Length() <= 0 {
		t.Errorf("length is %v", class.Length())
	}
}

func TestANewClassIsGuessedFromOtherNewcomers(t *testing.T) {
	var table length.Table[struct{}]
	table.Class("a").Learn(10*ms, policy.Finished)
	table.Class("b").Learn(30*ms, policy.Finished)
	for range 100 {
		table.Class("a").Learn(10*ms, policy.Finished)
	}
	if c := table.Class("new"); c.Measured() || c.Length() != 20*ms {
		t.Errorf("measured %v, length %v; want a guess of 20ms", c.Measured(), c.Length())
	}
}

func TestTableIsBoundedAndKeepsHotClasses(t *testing.T) {
	var table length.Table[struct{}]
	hot := func(i int) *length.Class[struct{}] { return table.Class("hot" + strconv.Itoa(i%100)) }
	for i := range 100 {
		hot(i).Learn(time.Second, policy.Finished)
	}
	for i := range 200_000 {
		table.Class(strconv.Itoa(i)).Learn(ms, policy.Finished)
		if i%10 == 0 && hot(i/10).Length() != time.Second {
			t.Fatalf("a hot class was forgotten after %d others", i)
		}
	}
	if n := len(table.All()); n != length.MaxClasses {
		t.Errorf("the table holds %d classes, want %d", n, length.MaxClasses)
	}
}

func TestAForgottenClassStartsAfresh(t *testing.T) {
	var table length.Table[struct{}]
	table.Class("cold").Learn(time.Second, policy.Finished)
	table.Class("cold")
	for i := range 5 * length.MaxClasses {
		table.Class(strconv.Itoa(i))
	}
	if c := table.Class("cold"); c.Measured() || !slices.Contains(table.All(), c) {
		t.Error("the table gave out a class that it no longer holds")
	}
}

func TestLongNamesAreCut(t *testing.T) {
	var table length.Table[struct{}]
	prefix := strings.Repeat("x", policy.MaxClassName)
	if a, b := table.Class(prefix+"a"), table.Class(prefix+"b"); a != b || a.Name() != prefix {
		t.Errorf("got classes %q and %q", a.Name(), b.Name())
	}
}
