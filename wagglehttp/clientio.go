package wagglehttp

import (
	"time"

	"github.com/waggle/waggle/internal/slot"
)

const grace = slot.Grace

// clientIO gives back a request's slot while a read or write waits on the client.
type clientIO struct{ slot.Calls }

func (c *clientIO) begin(graceIfSlow time.Duration) { c.Begin(graceIfSlow) }

func (c *clientIO) end() error { return c.End() }
