package bees

import (
	"math/rand/v2"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// The stages.
const (
	upstream = iota
	downstream
)

type pools [2]struct{ waiting, busy int }

// An allocator decides where idle workers go.
type allocator interface {
	// choose names a stage with waiting work at which an idle worker may start.
	choose(*pools) (stage int, ok bool)
	// started reports that a request began a stage after waiting for delay.
	started(stage int, delay time.Duration)
}

// rivals are the allocators that are compared with the fixed splits. To add
// one, add it here: the results and reports follow.
var rivals = []struct {
	Allocation
	new func(c Config, chance *rand.Rand) allocator
}{
	{Dance, func(c Config, chance *rand.Rand) allocator { return newDancing(c, chance) }},
	{SharedPool, func(Config, *rand.Rand) allocator { return sharedPool{} }},
}

// A split is how many workers each stage has.
type split [2]int

func evenSplit(workers int) split { return split{workers / 2, workers - workers/2} }

func (s *split) choose(p *pools) (int, bool) {
	if p[downstream].waiting > 0 && p[downstream].busy < s[downstream] {
		return downstream, true
	}
	return upstream, p[upstream].waiting > 0 && p[upstream].busy < s[upstream]
}

func (*split) started(int, time.Duration) {}

// dancing is a split that the dance moves. Each stage keeps one worker, and a
// worker that is recruited finishes its subtask first.
type dancing struct {
	split
	dance  policy.Dance
	chance *rand.Rand
}

func newDancing(c Config, chance *rand.Rand) *dancing {
	return &dancing{evenSplit(c.Workers), policy.Dance{Config: c.Dance}, chance}
}

func (d *dancing) started(stage int, delay time.Duration) {
	if stage != downstream {
		return
	}
	switch d.dance.Observe(delay, d.chance) {
	case policy.Waggle:
		d.move(downstream, upstream)
	case policy.Tremble:
		d.move(upstream, downstream)
	case policy.Rest:
	}
}

func (d *dancing) move(from, to int) {
	if d.split[from] > 1 {
		d.split[from]--
		d.split[to]++
	}
}

// A sharedPool lets any worker take any stage, and finishes what has begun first.
type sharedPool struct{}

func (sharedPool) choose(p *pools) (int, bool) {
	if p[downstream].waiting > 0 {
		return downstream, true
	}
	return upstream, p[upstream].waiting > 0
}

func (sharedPool) started(int, time.Duration) {}
