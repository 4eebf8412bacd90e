package waggle_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// A crowd is callers that use a gate in every way at once.
type crowd struct {
	t       *testing.T
	gate    *waggle.Gate
	limit   int32
	timeout bool // some contexts end
	busy    atomic.Int32
}

func split(random *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }

// moment is a short time. It is coarse, so that events coincide and race.
func moment(random *rand.Rand) time.Duration { return time.Duration(random.IntN(4)) * ms }

// use stands for using the scarce thing.
func (c *crowd) use(d time.Duration) {
	if n := c.busy.Add(1); n > c.limit {
		c.t.Errorf("%d are at work, above the limit of %d", n, c.limit)
	}
	time.Sleep(d)
	c.busy.Add(-1)
}

func (c *crowd) call(ctx context.Context, random *rand.Rand, depth int) {
	ctx = waggle.With(ctx, waggle.Work{Class: string(rune('a' + random.IntN(3))), Length: moment(random) << (3 * random.IntN(3))})
	if c.timeout && random.IntN(3) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 10*moment(random))
		defer cancel()
	}
	err := c.gate.Do(ctx, func(ctx context.Context) error { return c.work(ctx, random, depth) })
	if err != nil && (!c.timeout || !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, waggle.ErrTooLate)) {
		c.t.Error(err)
	}
}

func (c *crowd) work(ctx context.Context, random *rand.Rand, depth int) error {
	for range 3 {
		c.use(moment(random))
		var err error
		switch random.IntN(3 + min(depth, 1)*3) {
		case 0:
			err = waggle.Yield(ctx)
		case 1:
			err = waggle.Outside(ctx, sleep(moment(random)))
		case 3:
			c.call(ctx, random, depth-1)
		case 4:
			c.fanOut(ctx, random, 3, depth-1)
		case 5:
			err = waggle.Outside(ctx, func(ctx context.Context) error {
				c.fanOut(ctx, random, 2, depth-1)
				return nil
			})
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) fanOut(ctx context.Context, random *rand.Rand, n, depth int) {
	var all sync.WaitGroup
	for range n {
		random := split(random)
		all.Go(func() { c.call(ctx, random, depth) })
	}
	all.Wait()
}

// A lost wake-up shows as a refusal, and a lost slot as a gate that is not empty.
func TestRandomMixesKeepTheLimitAndFinish(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		config := waggle.Config{Limit: 1 + random.IntN(4), Order: waggle.Order(random.IntN(2) * random.IntN(5))}
		config.Level = 1 + random.IntN(config.Limit)
		withGate(t, config, func(t *testing.T, g *waggle.Gate) {
			c := &crowd{t: t, gate: g, limit: int32(config.Limit), timeout: seed%2 == 1}
			if c.fanOut(background, random, 8, 2); t.Failed() {
				t.Fatalf("seed %d, %+v", seed, config)
			}
		})
	}
}
