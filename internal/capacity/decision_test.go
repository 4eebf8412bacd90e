package capacity

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyChangesThatMatterAreTold(t *testing.T) {
	var told [][2]int
	var tl teller
	for _, d := range []Decision{
		{At: 0, To: 8},
		{At: time.Second, To: 16},      // too soon
		{At: 10 * time.Second, To: 10}, // too slight
		{At: 11 * time.Second, To: 4},
		{At: 11 * time.Second}, // a lifting is always told
		{At: 20 * time.Second},
	} {
		tl.tell(func(d Decision) { told = append(told, [2]int{d.From, d.To}) }, d)
	}
	if want := [][2]int{{0, 8}, {8, 4}, {4, 0}}; !slices.Equal(told, want) {
		t.Errorf("told %v, want %v", told, want)
	}
}
