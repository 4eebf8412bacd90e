package wagglecaddy

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/spool"
	"github.com/waggle/waggle/waggleprom"
)

// A backend is a gate, and all that has been learned of the upstreams behind it.
// It lasts for as long as some configuration has a claim on it, and so outlives a reload.
type backend struct {
	gate    *waggle.Gate
	classes httpwork.Classes
	streams slot.Streams
	probes  httpwork.Probes
	metrics *waggleprom.Collector
	log     currentLog
	noSpace rate.Sometimes // logs that a body cannot be held

	recording     *dashboard.Recording
	stopRecording context.CancelFunc

	claims []claim // the last is in force; the registry's lock guards them
}

// A claim is what one configuration asks of a gate. Caddy starts a new configuration
// before it unloads the old one, which stays if the new one fails.
type claim struct {
	by       *app
	settings waggle.Config
}

func newBackend(name string, c claim) *backend {
	b := &backend{noSpace: rate.Sometimes{Interval: 10 * time.Second}}
	b.log.Store(c.by.log)
	c.settings.Name, c.settings.Logger = name, slog.New(&b.log)
	b.gate = waggle.NewGate(c.settings)
	b.metrics = waggleprom.NewCollector(b.gate)
	ctx, stop := context.WithCancel(context.Background())
	b.recording, b.stopRecording = dashboard.Record(ctx, b.gate), stop
	return b
}

func (b *backend) applyLastClaim() {
	c := b.claims[len(b.claims)-1]
	b.log.Store(c.by.log)
	_ = b.gate.SetLimits(c.settings) // Provision has validated them
	b.gate.SetShadow(c.settings.Shadow)
}

// hold adds p to a body, and reports whether there is space for more. If not, it logs why.
func (b *backend) hold(body *spool.Spool, p []byte) bool {
	err := body.Add(p)
	if err != nil {
		b.noSpace.Do(func() {
			b.log.Load().Warn("bodies that cannot be held move at their clients' pace", "TMPDIR", os.TempDir(), "error", err)
		})
	}
	return err == nil
}

// running has the process's back ends.
var running = registry{backends: map[string]*backend{}}

type registry struct {
	mu       sync.Mutex
	backends map[string]*backend
}

func (r *registry) claim(name string, c claim) *backend {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.backends[name]
	if b == nil {
		b = newBackend(name, c)
		r.backends[name] = b
	}
	b.claims = append(b.claims, c)
	b.applyLastClaim()
	return b
}

func (r *registry) release(by *app) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range by.backends {
		b := r.backends[name]
		if b.claims = slices.DeleteFunc(b.claims, func(c claim) bool { return c.by == by }); len(b.claims) > 0 {
			b.applyLastClaim()
		} else {
			delete(r.backends, name)
			b.stopRecording()
		}
	}
	by.backends = nil
}

// dashboard returns a page about the gates that there are now.
func (r *registry) dashboard() http.Handler {
	r.mu.Lock()
	defer r.mu.Unlock()
	var gates []waggle.Source
	for _, name := range slices.Sorted(maps.Keys(r.backends)) {
		gates = append(gates, r.backends[name].recording)
	}
	return dashboard.Handler(gates...)
}

// A currentLog writes to the log of the configuration in force. Caddy closes an older one's files.
type currentLog struct{ atomic.Pointer[slog.Logger] }

func (l *currentLog) Enabled(ctx context.Context, level slog.Level) bool {
	return l.Load().Enabled(ctx, level)
}

func (l *currentLog) Handle(ctx context.Context, r slog.Record) error {
	return l.Load().Handler().Handle(ctx, r)
}

func (l *currentLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return l.Load().Handler().WithAttrs(attrs)
}

func (l *currentLog) WithGroup(name string) slog.Handler { return l.Load().Handler().WithGroup(name) }
