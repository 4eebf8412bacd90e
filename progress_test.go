package waggle_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestWorkInProgressIsOverdueOnceItPassesItsTarget(t *testing.T) {
	withGate(t, waggle.Config{Limit: 2}, func(t *testing.T, g *waggle.Gate) {
		for range 3 {
			visit(waggle.With(class("a"), waggle.Work{Within: time.Second}), g, 5*time.Second)
		}
		want := func(p waggle.Progress) {
			t.Helper()
			if s := g.Stats(); s.Classes[0].Progress != p || s.Overdue != p.Overdue || s.Classes[0].Target != time.Second || !s.Classes[0].TargetIsSet {
				t.Errorf("got %+v, want %+v", s, p)
			}
		}
		want(waggle.Progress{Running: 2, Waiting: 1})
		time.Sleep(3 * time.Second)
		want(waggle.Progress{Running: 2, Waiting: 1, Overdue: 3, Unanswered: 3 * time.Second})
		time.Sleep(time.Minute)
		want(waggle.Progress{})
	})
}

func TestEveryJobInProgressIsFoundAsCrowdsComeAndGo(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		var permits []*waggle.Permit
		for _, n := range []int{2000, 700, 1500, 3, 400, 0} {
			for len(permits) < n {
				permits = append(permits, enter(background, t, g))
			}
			for len(permits) > n {
				i := len(permits) / 3
				permits[i].Leave()
				permits = slices.Delete(permits, i, i+1)
			}
			if got := g.Stats().Classes[0].Running; got != n {
				t.Errorf("found %d of %d", got, n)
			}
		}
	})
}

func TestAFirstRequestIsNotLateAgainstAGuess(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		inner := waggle.NewGate(waggle.Config{})
		nested := func(length time.Duration) {
			_ = g.Do(class("page"), func(ctx context.Context) error { return inner.Do(ctx, sleep(length)) })
		}
		go nested(time.Second)
		time.Sleep(900 * ms)
		if s := g.Stats(); s.Overdue != 0 || s.Classes[0].Target != 0 || s.Classes[0].Unanswered != 900*ms {
			t.Errorf("while it runs: %+v", s)
		}
		time.Sleep(time.Second)
		if a, b := g.Stats(), inner.Stats(); a.Late+b.Late != 0 {
			t.Errorf("%d late at the outer gate, and %d at the inner", a.Late, b.Late)
		}
		nested(5 * time.Second)
		if c := g.Stats().Classes[0]; c.Late != 1 || c.Target != 4*time.Second || c.TargetIsSet || inner.Stats().Late != 1 {
			t.Errorf("once the length is known: %+v", c)
		}
	})
}

type sqlError string

func (sqlError) Error() string      { return "alice's row" }
func (e sqlError) SQLState() string { return string(e) }

func TestFailuresHaveAClassAndACauseThatQuotesNothing(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 1, MaxWait: time.Second}, func(t *testing.T, g *waggle.Gate) {
		fail := func(name string, err error) {
			_ = g.Do(class(name), func(context.Context) error { return fmt.Errorf("for alice: %w", err) })
		}
		fail("a", errors.New("alice"))
		before := g.Stats()
		for _, err := range []error{
			context.DeadlineExceeded, context.DeadlineExceeded, sqlError("40001"), waggle.ErrRoomFull,
			os.NewSyscallError("connect", errBroken), &fs.PathError{Path: "alice", Err: errBroken},
		} {
			fail("a", err)
		}
		for i := range 20 {
			fail("b", sqlError(fmt.Sprint(10000+i)))
		}
		for range 3 {
			visit(waggle.With(class("c"), waggle.Work{Within: ms}), g, 2*time.Second)
		}
		time.Sleep(time.Minute)

		classes := g.Stats().Since(before).Classes
		want := "[{timeout 2} {SQLSTATE 40001 1} {overload further on 1} {no connection 1} {*fs.PathError 1}]"
		if a := classes[0]; fmt.Sprint(a.Errors) != want || a.Failed != 6 {
			t.Errorf("got %d failures, %v", a.Failed, a.Errors)
		}
		if b := classes[1].Errors; len(b) != 9 || b[8] != (waggle.ErrorCount{Cause: "other", Count: 12}) {
			t.Errorf("twenty causes became %v", b)
		}
		if c := classes[2]; c.Refused != (waggle.Refusals{RoomFull: 1, WaitedTooLong: 1}) || c.Errors != nil || c.Late != 2 || c.FailedLate != 1 {
			t.Errorf("got %+v", c)
		}
	})
}
