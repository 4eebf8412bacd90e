package stage_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/waggle/waggle/stage"
)

// withEachFieldNegative calls check with a C for each field that can be negative.
func withEachFieldNegative[C any](check func(c C, field string)) {
	for field := range reflect.TypeFor[C]().Fields() {
		var c C
		switch v := reflect.ValueOf(&c).Elem().FieldByIndex(field.Index); {
		case v.CanInt():
			v.SetInt(-1)
		case v.Kind() == reflect.Slice:
			v.Set(reflect.ValueOf([]int{-1}))
		default:
			continue
		}
		check(c, "Config."+field.Name)
	}
}

func TestValidateAndTheConstructorsNameABadField(t *testing.T) {
	rt := newRuntime(t, stage.RuntimeConfig{})
	wantOK(t, stage.RuntimeConfig{}.Validate())
	wantOK(t, stage.Config{}.Validate())
	withEachFieldNegative(func(c stage.RuntimeConfig, field string) {
		wantEqual(t, field, strings.Contains(fmt.Sprint(c.Validate()), field), true)
		wantPanic(t, field, func() { stage.NewRuntime(c) })
	})
	withEachFieldNegative(func(c stage.Config, field string) {
		wantEqual(t, field, strings.Contains(fmt.Sprint(c.Validate()), field), true)
		wantPanic(t, field, func() { stage.Shared(rt, "s", echo(), c) })
		wantPanic(t, field, func() { stage.Exclusive(rt, "s", echo(), c) })
		wantPanic(t, field, func() { byTens(rt, "s", echo(), c) })
	})
	all := fmt.Sprint(stage.Config{Partitions: 4097, MinCohort: 3, MaxCohort: 2, Timeout: math.MaxInt64}.Validate())
	for _, field := range []string{"Partitions", "MinCohort", "Timeout"} {
		wantEqual(t, field+" among several faults", strings.Contains(all, field), true)
	}
}

func TestConstructorsPanicOnAProgrammersMistake(t *testing.T) {
	rt := newRuntime(t, stage.RuntimeConfig{Processors: 2})
	here, there := shared(rt, "here", echo()), shared(newRuntime(t, stage.RuntimeConfig{}), "there", echo())
	newEcho := func(stage.Partition) handler { return echo() }
	for _, c := range []struct {
		want    string
		mistake func()
	}{
		{"Config.Partitions", func() { stage.Shared(rt, "s", echo(), stage.Config{Partitions: 2}) }},
		{"Config.Limit", func() { stage.Exclusive(rt, "s", echo(), stage.Config{Limit: 2}) }},
		{"Config.Processors", func() { stage.Shared(rt, "s", echo(), stage.Config{Processors: []int{2}}) }},
		{"Config.Timeout is only 30ns", func() { stage.Shared(rt, "s", echo(), stage.Config{Timeout: 30}) }},
		{"Config.Linger is only 5ns", func() { stage.Shared(rt, "s", echo(), stage.Config{Linger: 5}) }},
		{`runtime of "s" is nil`, func() { shared(nil, "s", echo()) }},
		{"handler", func() { shared(rt, "s", handler{}) }},
		{"key function", func() { stage.Partitioned(rt, "s", (func(int) int)(nil), newEcho, stage.Config{}) }},
		{"Each", func() { stage.Each[int, int](nil) }},
		{"Batch", func() { stage.Batch[int, int](nil) }},
		{"Steps", func() { stage.Steps[int, int](nil) }},
		{"different runtimes", func() { stage.Then(here, there) }},
		{"different runtimes", func() { stage.WaitsFor(here, there) }},
		{"zero Flow", func() { stage.Then(here, flow{}) }},
		{"zero Flow", func() { _, _ = flow{}.Call(bg, 0) }},
		{"at most 4096 stages", func() {
			for f := here; ; {
				f = stage.Then(f, f)
			}
		}},
	} {
		wantPanic(t, c.want, c.mistake)
	}
	wantEqual(t, "stages", len(rt.Stats().Stages), 1)
}

func TestEachPartitionGetsOneHandler(t *testing.T) {
	for set, count := range map[int]int{0: 64, 3: 3} {
		var made trace[int]
		stage.Partitioned(newRuntime(t, stage.RuntimeConfig{}), "s", func(n int) int { return n }, func(p stage.Partition) handler {
			wantEqual(t, "Count", p.Count, count)
			made.add(p.Index)
			return echo()
		}, stage.Config{Partitions: set})
		made.want(t, upTo(count)...)
	}
}

// Users may store state by partition, so these values must never change.
func TestAKeyHasTheSamePartitionInEveryProcess(t *testing.T) {
	type sku string
	for _, c := range []struct{ got, want []int }{
		{partitions(4096, "", "a", "sku-1042", "日本語"), []int{2144, 3647, 3393, 2365}},
		{partitions(4096, sku("sku-1042")), []int{3393}},
		{partitions[int64](4096, 0, 1, -1, 1042, math.MinInt64), []int{0, 2737, 672, 1700, 1018}},
		{partitions[int8](4096, 1, -1), []int{2737, 672}},
		{partitions[uint64](4096, 1, math.MaxUint64), []int{2737, 672}},
		{partitions(7, upTo(8)...), []int{0, 4, 5, 4, 2, 2, 5, 2}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestRegularKeysSpreadEvenly(t *testing.T) {
	const count, each = 16, 128
	var names []string
	var strided []int
	for n := range count * each {
		names, strided = append(names, fmt.Sprint("user-", n)), append(strided, n<<12)
	}
	for _, found := range [][]int{partitions(count, names...), partitions(count, strided...), partitions(count, upTo(count*each)...)} {
		keys := make([]int, count)
		for _, p := range found {
			keys[p]++
		}
		if slices.Min(keys) < each*2/3 || slices.Max(keys) > each*4/3 {
			t.Errorf("keys by partition: %v", keys)
		}
	}
}
