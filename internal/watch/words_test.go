package watch

import (
	"testing"

	"github.com/waggle/waggle/internal/capacity"
)

func TestWords(t *testing.T) {
	for want, d := range map[string]capacity.Decision{
		"level 12 to 8: requests slow down as on about 6 shared cores":          {From: 12, To: 8, Backend: capacity.Backend{Cores: 6}},
		"level set to 1: requests slow down as on about 1 worker":               {To: 1, Backend: capacity.Backend{Workers: 1}},
		"level set to 3: requests slow down as on about 8 workers on 1.5 cores": {To: 3, Backend: capacity.Backend{Cores: 1.5, Workers: 8}},
		"level set to 50: requests slow down as on a back end that batches":     {To: 50, Backend: capacity.Backend{Cores: 8, Batches: true}},
		"level 8 lifted: the crowd is no longer what slows requests":            {From: 8},
	} {
		if got := Words(d, "requests"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
