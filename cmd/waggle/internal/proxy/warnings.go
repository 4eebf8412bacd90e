package proxy

import (
	"os"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/spool"
)

const warnEvery = 10 * time.Second

// rarely spaces the log's lines of one kind. The zero value allows one.
type rarely struct {
	mu   sync.Mutex
	next time.Time
}

func (r *rarely) allow() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if now.Before(r.next) {
		return false
	}
	r.next = now.Add(warnEvery)
	return true
}

// hold adds p to a body, and reports whether there is space for more. If not, it logs why.
func (s *Server) hold(body *spool.Spool, p []byte) bool {
	err := body.Add(p)
	if err != nil && s.noSpace.allow() {
		s.log.Warn("bodies that cannot be held move at their clients' pace", "TMPDIR", os.TempDir(), "error", serving.Cause(err))
	}
	return err == nil
}
