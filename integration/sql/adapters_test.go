package sql_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestTheUsersCapKeepsTheOrder(t *testing.T) {
	forBoth(t, waggle.Config{}, 1, func(t *testing.T, c *client) {
		ctx := t.Context()
		check(t, c.exec(ctx, "CREATE TABLE served (turn serial, urgency int)"))
		_, commit, err := c.begin(ctx)
		check(t, err)
		var callers sync.WaitGroup
		for i, urgency := range []int{5, 2, 7, 1, 8, 3, 6, 4} {
			ctx := waggle.With(ctx, waggle.Work{Within: time.Duration(urgency) * time.Hour, Length: time.Minute})
			callers.Go(func() {
				if err := c.exec(ctx, "INSERT INTO served (urgency) VALUES ($1)", urgency); err != nil {
					t.Error(err)
				}
			})
			c.awaitWaiting(t, i+1)
		}
		check(t, commit())
		callers.Wait()
		if got := c.column(t, "SELECT urgency FROM served ORDER BY turn"); !slices.Equal(got, []int{1, 2, 3, 4, 5, 6, 7, 8}) {
			t.Errorf("served in the order %v", got)
		}
		if n := c.dials.Load(); n != 1 {
			t.Errorf("%d connections were made under a cap of 1", n)
		}
	})
}

func (c *client) column(t *testing.T, statement string) (values []int) {
	t.Helper()
	r, closeRows, err := c.query(t.Context(), statement)
	check(t, err)
	defer closeRows()
	for r.Next() {
		values = append(values, 0)
		check(t, r.Scan(&values[len(values)-1]))
	}
	check(t, r.Err())
	return values
}

func TestStatementsInATransactionAreNeverQueuedOrRefused(t *testing.T) {
	forBoth(t, waggle.Config{Limit: 1, Room: 1}, 0, func(t *testing.T, c *client) {
		ctx := patient(t)
		exec, commit, err := c.begin(ctx)
		check(t, err)
		waiter := make(chan error)
		go func() { waiter <- c.exec(ctx, "SELECT 1") }()
		c.awaitWaiting(t, 1)
		if err := c.exec(ctx, "SELECT 2"); !errors.Is(err, waggle.ErrRoomFull) {
			t.Errorf("with the room full, a query got %v", err)
		}
		for range 100 {
			check(t, exec(ctx, "SELECT 3"))
		}
		check(t, commit())
		check(t, <-waiter)
		if s := c.Stats(); s.Admitted != 2 || s.Refused.Total() != 1 {
			t.Errorf("%d admitted and %d refused, want 2 and 1", s.Admitted, s.Refused.Total())
		}
	})
}

func TestAQueryInsideALoopOverRows(t *testing.T) {
	forBoth(t, waggle.Config{Level: 1}, 0, func(t *testing.T, c *client) {
		// Equal lengths keep the inner query from merely overtaking.
		ctx := waggle.With(patient(t), waggle.Work{Length: time.Millisecond})
		r, closeRows, err := c.query(ctx, "SELECT generate_series(1, 1000)")
		check(t, err)
		defer closeRows()
		n := 0
		for ; r.Next(); n++ {
			if n < 3 || n%250 == 0 { // the later ones interrupt a stream
				check(t, c.exec(ctx, "SELECT 1"))
			}
		}
		if check(t, r.Err()); n != 1000 {
			t.Errorf("read %d rows", n)
		}
	})
}

func TestAQueryBesideATransactionThatOthersWaitFor(t *testing.T) {
	forBoth(t, waggle.Config{Level: 2}, 0, func(t *testing.T, c *client) {
		ctx := waggle.With(patient(t), waggle.Work{Length: time.Millisecond})
		exec, commit, err := c.begin(ctx)
		check(t, err)
		const lock = "SELECT pg_advisory_xact_lock(1)"
		check(t, exec(ctx, lock))
		blocked := make(chan error)
		go func() { blocked <- c.exec(ctx, lock) }()
		eventually(t, "the level to fill", func() bool { return c.Stats().Running == 2 })
		err = c.exec(ctx, "SELECT 1")
		check(t, errors.Join(err, commit(), <-blocked))
	})
}

func TestAStallNamesItsLikelyCause(t *testing.T) {
	forBoth(t, waggle.Config{MaxWait: 50 * time.Millisecond}, 1, func(t *testing.T, c *client) {
		_, closeRows, err := c.query(t.Context(), "SELECT 1")
		check(t, err)
		defer closeRows()
		for name, ctx := range map[string]context.Context{"no deadline": t.Context(), "a far deadline": patient(t)} {
			err := c.exec(ctx, "SELECT 2")
			if !errors.Is(err, waggle.ErrOverloaded) || !strings.Contains(err.Error(), "inside a transaction") || !strings.Contains(err.Error(), "never closed") {
				t.Errorf("with %s: %v", name, err)
			}
		}
	})
}

func TestClasses(t *testing.T) {
	forBoth(t, waggle.Config{}, 0, func(t *testing.T, c *client) {
		ctx := t.Context()
		for i := range 3 {
			check(t, c.exec(ctx, fmt.Sprintf("SELECT 'secret%d' /* secret */ WHERE %d IN (1, 2)", i, i)))
		}
		check(t, c.exec(waggle.With(ctx, waggle.Work{Class: "named"}), "SELECT 1"))
		slowTransaction(t, c)
		emptyTransaction(t, c)
		// A class names only the first gate that its context enters.
		check(t, waggle.NewGate(waggle.Config{}).Do(waggle.With(ctx, waggle.Work{Class: "route"}), func(ctx context.Context) error {
			return c.exec(ctx, "SELECT now()")
		}))

		classes := c.Stats().Classes
		want := []string{"named", "select ? where ? in (?)", "select now()", "sql_test.emptyTransaction", "sql_test.slowTransaction"}
		if len(classes) != len(want) {
			t.Fatalf("the classes are %v", classes)
		}
		for i, class := range classes {
			if !strings.Contains(class.Name, want[i]) || class.Samples == 0 {
				t.Errorf("class %d is %+v, want %q, measured", i, class, want[i])
			}
		}
		if length := classes[4].Length; length < 20*time.Millisecond {
			t.Errorf("a transaction of two 10 ms statements has length %v", length)
		}
	})
}

func slowTransaction(t *testing.T, c *client) {
	exec, commit, err := c.begin(t.Context())
	check(t, err)
	check(t, errors.Join(exec(t.Context(), "SELECT pg_sleep(0.01)"), exec(t.Context(), "SELECT pg_sleep(0.01)"), commit()))
}

func emptyTransaction(t *testing.T, c *client) {
	_, commit, err := c.begin(t.Context())
	check(t, err)
	check(t, commit())
}

func TestAFastFailureTeachesNothing(t *testing.T) {
	forBoth(t, waggle.Config{}, 0, func(t *testing.T, c *client) {
		ctx := waggle.With(t.Context(), waggle.Work{Class: "slow"})
		check(t, c.exec(ctx, "SELECT pg_sleep(0.2)"))
		before := c.Stats().Classes[0]
		if err := c.exec(ctx, "SELECT FROM nowhere"); err == nil {
			t.Fatal("a missing table gave no error")
		}
		if after := c.Stats().Classes[0]; after.Length < before.Length {
			t.Errorf("the class went from %+v to %+v", before, after)
		}
	})
}
