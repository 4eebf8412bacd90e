package wagglenats

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A Node is one process's part in a cluster.
type Node struct {
	id         string
	config     Config // with defaults filled in
	rt         *stage.Runtime
	embedded   *embedded // or nil
	conn       *nats.Conn
	js         jetstream.JetStream
	tables     atomic.Pointer[jetstream.KeyValue]
	started    time.Time
	waits      *waitGraph
	lastWaitID atomic.Uint64
	links      atomic.Int64 // that are open

	leaving      context.Context // ends when Close is called, on the node or on its runtime
	startLeaving context.CancelFunc
	running      context.Context // ends when its work is done
	stop         context.CancelFunc
	goroutines   sync.WaitGroup
	close        sync.Once
	closeErr     error

	mu       sync.Mutex
	declared map[string]bool
	services []service
}

// A service is something that a node does for others.
type service interface {
	// shutdown waits for the work in progress, and accepts no more. It fails if ctx ends first.
	shutdown(ctx context.Context) error
}

// Join connects rt to a cluster. Only the connecting ends with ctx.
func Join(ctx context.Context, rt *stage.Runtime, c Config) (*Node, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	c.Cluster, c.Runs = cmp.Or(c.Cluster, "default"), slices.Clone(c.Runs)
	c.Lease, c.MaxWait = cmp.Or(c.Lease, defaultLease), cmp.Or(c.MaxWait, defaultMaxWait)
	if c.Codec == nil {
		c.Codec = cborCodec{}
	}
	if c.Propagator == nil {
		c.Propagator = propagation.TraceContext{}
	}
	n := &Node{id: rand.Text()[:16], config: c, rt: rt, started: time.Now(), declared: map[string]bool{}}
	if err := n.connect(ctx); err != nil {
		n.disconnect()
		return nil, fmt.Errorf("wagglenats: %w", err)
	}
	n.leaving, n.startLeaving = context.WithCancel(n.engine().Closing())
	n.running, n.stop = context.WithCancel(context.Background())
	n.waits = newWaitGraph(n)
	return n, nil
}

// maxAsyncPublishes is above what all of a node's durable flows can have on their way to JetStream.
const maxAsyncPublishes = 1 << 20

func (n *Node) connect(ctx context.Context) (err error) {
	c := &n.config
	options := []nats.Option{
		nats.Name("waggle " + n.id),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(), // or a server that restarts before its accounts are loaded would cut the node off for good
		nats.ReconnectWait(n.tick()),
		nats.ReconnectBufSize(-1), // a link resends what was lost, and nothing should arrive late
		nats.PingInterval(c.Lease),
		nats.FlusherTimeout(c.Lease),
		nats.ReconnectOnFlusherError(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			n.engine().Logger().Error("waggle: NATS reports an error", "error", err)
		}),
	}
	if c.URL == "" {
		if n.embedded, err = embed(c.Port, c.StoreDir); err != nil {
			return err
		}
		c.URL = n.embedded.server.ClientURL()
	}
	if n.conn, err = nats.Connect(c.URL, append(options, c.Options...)...); err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	n.js, err = jetstream.New(n.conn, jetstream.WithPublishAsyncTimeout(c.Lease), jetstream.WithPublishAsyncMaxPending(maxAsyncPublishes))
	if err != nil {
		return err
	}
	err = n.retry(ctx, n.openBucket)
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("the NATS server has no JetStream for this account: %w", err)
	} else if err != nil {
		return fmt.Errorf("opening the leases in JetStream: %w", err)
	}
	return nil
}

// URL returns the address at which other nodes can join.
func (n *Node) URL() string { return n.config.URL }

// Close hands the node's partitions to others, closes its runtime as
// [stage.Runtime.Close] does, and disconnects. An embedded server stops too.
func (n *Node) Close(ctx context.Context) error {
	n.close.Do(func() {
		n.mu.Lock()
		n.startLeaving()
		services := n.services
		n.mu.Unlock()

		err := n.rt.Close(ctx)
		var shutting errgroup.Group
		for _, s := range services {
			shutting.Go(func() error { return s.shutdown(ctx) })
		}
		n.closeErr = cmp.Or(err, shutting.Wait())
		n.mu.Lock()
		n.stop()
		n.mu.Unlock()
		n.goroutines.Wait()
		_ = n.conn.FlushTimeout(n.tick()) // so that other nodes need not wait for a lease to learn of it
		n.disconnect()
	})
	return n.closeErr
}

func (n *Node) disconnect() {
	n.conn.Close()
	if n.embedded != nil {
		n.embedded.stop()
	}
}

// declare claims a name for something that this node may run, and reports whether it does.
func (n *Node) declare(name string) (runs bool) {
	checkName(name)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.declared[name] {
		panic(fmt.Sprintf("wagglenats: %q is declared twice", name))
	}
	n.declared[name] = true
	return n.config.runs(name) && n.leaving.Err() == nil
}

func checkName(name string) {
	if !validName.MatchString(name) {
		panic(fmt.Sprintf("wagglenats: %q is not valid: %s", name, nameRule))
	}
}

func (n *Node) add(s service) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services = append(n.services, s)
}

// spawn runs a goroutine that Close waits for, unless it is too late for that.
func (n *Node) spawn(fn func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running.Err() == nil {
		n.goroutines.Go(fn)
	}
}

// subscribe lasts until the node disconnects. It fails only after that.
func (n *Node) subscribe(subject string, handle nats.MsgHandler) {
	_, _ = n.conn.Subscribe(subject, handle)
}

func (n *Node) subject(tokens ...string) string {
	return "waggle." + n.config.Cluster + "." + strings.Join(tokens, ".")
}

// now is the monotonic clock. No time is ever compared with another node's.
func (n *Node) now() time.Duration { return time.Since(n.started) }

// at returns a time by that clock. One that is centuries away is brought nearer, so that sums do not overflow.
func (n *Node) at(t time.Time) time.Duration {
	const far = math.MaxInt64 / 2
	left := min(max(time.Until(t), -far), far)
	return left + n.now() // read second, so that it is never early
}

const ticksPerLease = 8

// tick is how often a node shows that it lives, and tries again what failed.
func (n *Node) tick() time.Duration { return n.config.Lease / ticksPerLease }

func (n *Node) engine() *engine.Runtime { return (*engine.Runtime)(n.rt) }
