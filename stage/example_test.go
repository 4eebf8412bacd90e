package stage_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle/stage"
)

type Order struct {
	Item     string
	Quantity int
}

func (o Order) SKU() string { return o.Item }

func parseOrder(_ context.Context, body string) (o Order, err error) {
	_, err = fmt.Sscan(body, &o.Quantity, &o.Item)
	return o, err
}

var errSoldOut = errors.New("sold out")

// newShelf runs once for each partition, so sold needs no lock.
func newShelf(stage.Partition) stage.Handler[Order, Order] {
	const stocked = 5
	sold := map[string]int{}
	return stage.Each(func(_ context.Context, o Order) (Order, error) {
		if sold[o.Item]+o.Quantity > stocked {
			return o, errSoldOut
		}
		sold[o.Item] += o.Quantity
		return o, nil
	})
}

// A checkout in three stages: parse in parallel, reserve stock by item, and save in batches.
func Example() {
	ctx := context.Background()
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(ctx)

	var saved []Order
	insertOrders := func(_ context.Context, in []Order, receipts []stage.Result[int]) error {
		for i, o := range in { // in a real shop, one transaction
			saved = append(saved, o)
			receipts[i].Value = len(saved)
		}
		return nil
	}

	parse := stage.Shared(rt, "parse", stage.Each(parseOrder), stage.Config{})
	stock := stage.Partitioned(rt, "stock", Order.SKU, newShelf, stage.Config{})
	save := stage.Exclusive(rt, "save", stage.Batch(insertOrders), stage.Config{})
	checkout := stage.Then(stage.Then(parse, stock), save)

	for _, body := range []string{"3 honey", "1 wax", "3 honey"} {
		if receipt, err := checkout.Call(ctx, body); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("receipt", receipt)
		}
	}
	// Output:
	// receipt 1
	// receipt 2
	// stage "stock": sold out
}

// One bad item fails alone. MinCohort is only there to make the batch the same on every run.
func ExampleBatch() {
	ctx := context.Background()
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	numbers := stage.Exclusive(rt, "numbers", stage.Batch(func(_ context.Context, in []string, out []stage.Result[int]) error {
		fmt.Println("batch:", in)
		for i, s := range in {
			out[i].Value, out[i].Err = strconv.Atoi(s)
		}
		return nil
	}), stage.Config{MinCohort: 3, Linger: time.Minute})

	var errs [3]error
	for i, s := range []string{"1", "two", "3"} {
		if err := numbers.Send(ctx, s, func(_ int, err error) { errs[i] = err }); err != nil {
			fmt.Println(err)
		}
	}
	rt.Close(ctx) // waits for the callbacks
	for _, err := range errs {
		fmt.Println(err)
	}
	// Output:
	// batch: [1 two 3]
	// <nil>
	// stage "numbers": strconv.Atoi: parsing "two": invalid syntax
	// <nil>
}

// A cache that reads each file once, however many ask for it at a time: the
// first to miss holds the key while it waits for the disk.
func ExampleSteps() {
	ctx := context.Background()
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(ctx)

	disk := stage.Shared(rt, "disk", stage.Each(func(_ context.Context, path string) ([]byte, error) {
		fmt.Println("read", path)
		return []byte("<h1>Hello</h1>"), nil
	}), stage.Config{})

	newCache := func(stage.Partition) stage.Handler[string, []byte] {
		files := map[string][]byte{}
		return stage.Steps(func(_ context.Context, op *stage.Op[[]byte], path string) stage.Next {
			if file, ok := files[path]; ok {
				return op.Done(file, nil)
			}
			read := stage.Spawn(op, disk, path)
			return op.Join(func() stage.Next {
				file, err := read.Result()
				if err == nil {
					files[path] = file
				}
				return op.Done(file, err)
			})
		})
	}
	cache := stage.Partitioned(rt, "cache", func(path string) string { return path }, newCache, stage.Config{})

	for range 100 {
		if err := cache.Send(ctx, "index.html", nil); err != nil {
			fmt.Println(err)
		}
	}
	file, err := cache.Call(ctx, "index.html")
	fmt.Println(string(file), err)
	// Output:
	// read index.html
	// <h1>Hello</h1> <nil>
}

func ExamplePass() {
	ctx := context.Background()
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(ctx)

	ship := func(by string) stage.Flow[Order, string] {
		return stage.Shared(rt, by, stage.Each(func(_ context.Context, o Order) (string, error) {
			return o.Item + " goes by " + by, nil
		}), stage.Config{})
	}
	post, freight := ship("post"), ship("freight")
	route := stage.Shared(rt, "route", stage.Steps(func(_ context.Context, op *stage.Op[string], o Order) stage.Next {
		if o.Quantity > 100 {
			return stage.Pass(op, freight, o)
		}
		return stage.Pass(op, post, o)
	}), stage.Config{})

	fmt.Println(route.Call(ctx, Order{"honey", 2}))
	fmt.Println(route.Call(ctx, Order{"wax", 500}))
	// Output:
	// honey goes by post <nil>
	// wax goes by freight <nil>
}

// Messages are handled in parallel, but no offset is committed past one that failed.
func ExampleOrdered() {
	ctx := context.Background()
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(ctx)

	consume := stage.Ordered(stage.Shared(rt, "parse", stage.Each(parseOrder), stage.Config{}))
	for offset, message := range []string{"3 honey", "1 wax", "some mead", "2 honey"} {
		err := consume.Send(ctx, message, func(_ Order, err error) {
			switch {
			case err == nil:
				fmt.Println("commit", offset)
			case !errors.Is(err, stage.ErrStopped):
				fmt.Println("stop at", offset, "with", err)
			}
		})
		if err != nil {
			break
		}
	}
	// Output:
	// commit 0
	// commit 1
	// stop at 2 with stage "parse": expected integer
}

func ExampleRuntime_Check() {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	upper := stage.Each(func(_ context.Context, s string) (string, error) { return strings.ToUpper(s), nil })
	orders := stage.Exclusive(rt, "orders", upper, stage.Config{})
	billing := stage.Shared(rt, "billing", upper, stage.Config{})

	stage.WaitsFor(orders, billing)
	fmt.Println(rt.Check())
	stage.WaitsFor(billing, orders)
	fmt.Println(rt.Check())
	// Output:
	// <nil>
	// stage: a wait can never end: orders -> billing -> orders
}

func ExampleRuntime_Mermaid() {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	stage.Then(
		stage.Shared(rt, "parse", stage.Each(parseOrder), stage.Config{}),
		stage.Partitioned(rt, "stock", Order.SKU, newShelf, stage.Config{}))
	fmt.Print(rt.Mermaid())
	// Output:
	// flowchart LR
	//   s0["parse<br>shared"]
	//   s1["stock<br>64 partitions"]
	//   s0 --> s1
}

// To test your own stages under a fake clock, make the runtime inside the
// bubble, and close it before the bubble ends. Then an hour takes no time, and
// synctest.Wait returns when all work is done or blocked.
func TestYourOwnStagesUnderSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := stage.NewRuntime(stage.RuntimeConfig{})
		defer rt.Close(t.Context())
		charge := stage.Shared(rt, "charge", stage.Each(func(ctx context.Context, _ Order) (bool, error) {
			<-ctx.Done() // the bank never answers
			return false, ctx.Err()
		}), stage.Config{Timeout: time.Hour})

		start := time.Now()
		_, err := charge.Call(t.Context(), Order{"honey", 1})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Hour {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
