package watch

import (
	"testing"
	"time"

	"github.com/waggle/waggle/internal/capacity"
)

func TestWords(t *testing.T) {
	for want, d := range map[string]capacity.Decision{
		"level 12 to 8: requests slow down above 8":                                               {Why: capacity.SlowsDown, From: 12, To: 8, Capacity: 7.6},
		"level set to 4: requests queue inside the back end above 4":                              {Why: capacity.QueuesInside, To: 4, Capacity: 4},
		"level 8 lifted: other clients crowd the back end, so nothing is held back for up to 30s": {Why: capacity.OthersCrowd, From: 8, For: 30 * time.Second},
		"level for long requests 2 to 4: none was slow at the old level":                          {Why: capacity.LongHasRoom, From: 2, To: 4},
	} {
		if got := Words(d, "requests"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
