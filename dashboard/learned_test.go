package dashboard

import (
	"slices"
	"testing"

	"github.com/waggle/waggle"
)

type fixedClasses []waggle.ClassStats

func (f fixedClasses) Stats() waggle.Stats { return waggle.Stats{Classes: slices.Clone(f)} }

func TestTheTableSaysWhatWasLearned(t *testing.T) {
	source := fixedClasses{
		{Name: "a", ID: 1, Samples: 400, LengthError: 0.1, SplitBy: []string{"action"}},
		{Name: "b", ID: 2, Samples: 300, LengthError: 1.2, SplitBy: []string{"kind", "limit"}},
		{Name: "c", ID: 3, Samples: 200, LengthError: 1.2},
		{Name: "d", ID: 4, Samples: 5, LengthError: 1.2},
	}
	got := convert(poll(t, Handler(source), "").Classes, func(c classReport) string { return c.Learned })
	if want := []string{"split by action", "split by kind, limit; unpredictable", "unpredictable", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
