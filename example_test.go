package waggle_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waggle/waggle"
)

// Waiting work goes by its target, not by when it came.
func Example() {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	busy, _ := gate.Enter(context.Background())

	var requests sync.WaitGroup
	for _, work := range []waggle.Work{
		{Class: "report", Within: time.Hour},
		{Class: "search", Within: time.Minute},
		{Class: "checkout", Within: time.Second},
	} {
		requests.Go(func() {
			ctx := waggle.With(context.Background(), work)
			_ = gate.Do(ctx, func(context.Context) error {
				fmt.Println(work.Class)
				return nil
			})
		})
	}
	for gate.Stats().Waiting < 3 {
		time.Sleep(time.Millisecond)
	}
	busy.Leave()
	requests.Wait()
	// Output:
	// checkout
	// search
	// report
}

func ExampleGate_Enter() {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	permit, err := gate.Enter(context.Background())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer permit.Leave()

	// Work that is given the permit's context borrows its slot.
	err = gate.Do(permit.Context(), func(context.Context) error {
		fmt.Println("slots in use:", gate.Stats().Running)
		return nil
	})
	fmt.Println(err)
	// Output:
	// slots in use: 1
	// <nil>
}

func ExampleOverloadError() {
	gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: time.Millisecond})
	busy, _ := gate.Enter(context.Background())
	defer busy.Leave()

	_, err := gate.Enter(context.Background())
	fmt.Println(errors.Is(err, waggle.ErrOverloaded))
	fmt.Println(err)
	// Output:
	// true
	// waggle: overloaded: no slot came free in time
}

func ExampleWith() {
	ctx := waggle.With(context.Background(), waggle.Work{Class: "search", Within: time.Second, Tenant: "acme"})
	ctx = waggle.With(ctx, waggle.Work{Within: time.Minute}) // a target only tightens

	_ = waggle.NewGate(waggle.Config{}).Do(ctx, func(ctx context.Context) error {
		nested := waggle.From(ctx) // the class stayed at the gate
		fmt.Printf("class %q, within %v, tenant %q\n", nested.Class, nested.Within, nested.Tenant)
		return nil
	})
	// Output: class "", within 1s, tenant "acme"
}

func ExampleYield() {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	report := waggle.With(context.Background(), waggle.Work{Class: "report", Within: time.Hour})
	lookup := waggle.With(context.Background(), waggle.Work{Class: "lookup", Within: time.Second})

	_ = gate.Do(report, func(ctx context.Context) error {
		fmt.Println("report, first half")
		go func() {
			_ = gate.Do(lookup, func(context.Context) error {
				fmt.Println("lookup")
				return nil
			})
		}()
		for gate.Stats().Waiting == 0 {
			time.Sleep(time.Millisecond)
		}
		if err := waggle.Yield(ctx); err != nil {
			return err
		}
		fmt.Println("report, second half")
		return nil
	})
	// Output:
	// report, first half
	// lookup
	// report, second half
}

func ExampleOutside() {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	callPartner := func(context.Context) error {
		fmt.Println("slots in use while the partner answers:", gate.Stats().Running)
		return nil
	}
	_ = gate.Do(context.Background(), func(ctx context.Context) error {
		err := waggle.Outside(ctx, callPartner)
		fmt.Println("and after:", gate.Stats().Running)
		return err
	})
	// Output:
	// slots in use while the partner answers: 0
	// and after: 1
}
