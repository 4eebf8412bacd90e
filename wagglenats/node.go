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

	"github.com/waggle/waggle/stage"
)

// A Node is one process's part in a cluster.
type Node struct {
	id       string
	config   Config // with defaults filled in
	rt       *stage.Runtime
	embedded *embedded // or nil
	conn     *nats.Conn
	js       jetstream.JetStream
	tables   jetstream.KeyValue
	born     time.Time
	links    atomic.Int64 // that are open

	leaving    context.Context // ends when its or its runtime's Close is called
	beginLeave context.CancelFunc
	life       context.Context // ends when its work is done
	endLife    context.CancelFunc
	goroutines sync.WaitGroup
	close      sync.Once
	closeErr   error

	mu       sync.Mutex
	declared map[string]bool
	services []service
}

// A service is something that a node does for others.
type service interface {
	// shut waits for the work in hand, and takes no more. It fails if ctx ends first.
	shut(ctx context.Context) error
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
	n := &Node{id: rand.Text()[:16], config: c, rt: rt, born: time.Now(), declared: map[string]bool{}}
	if err := n.connect(ctx); err != nil {
		n.disconnect()
		return nil, fmt.Errorf("wagglenats: %w", err)
	}
	n.leaving, n.beginLeave = context.WithCancel(rt.Closing())
	n.life, n.endLife = context.WithCancel(context.Background())
	return n, nil
}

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
			n.rt.Logger().Error("waggle: NATS reports an error", "error", err)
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
	if c.Replicas == 0 && n.conn.ConnectedClusterName() != "" {
		c.Replicas = 3
	}
	n.js, err = jetstream.New(n.conn, jetstream.WithPublishAsyncTimeout(c.Lease), jetstream.WithPublishAsyncMaxPending(maxStoring))
	if err != nil {
		return err
	}
	err = n.persist(ctx, func(ctx context.Context) (err error) {
		n.tables, err = n.openTables(ctx)
		return err
	})
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("the NATS server has no JetStream for this account: %w", err)
	} else if err != nil {
		return fmt.Errorf("opening the leases in JetStream, with %d replicas: %w", max(c.Replicas, 1), err)
	}
	return nil
}

func (n *Node) openTables(ctx context.Context) (jetstream.KeyValue, error) {
	bucket := jetstream.KeyValueConfig{Bucket: "waggle-" + n.config.Cluster, Replicas: n.config.Replicas}
	tables, err := n.js.KeyValue(ctx, bucket.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return n.js.CreateKeyValue(ctx, bucket)
	}
	return tables, err
}

// repair makes again what a server that came back with an empty store has lost.
// It does not wait long, as an election looks the same and needs no repair.
func (n *Node) repair(ctx context.Context, create func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, 2*n.tick())
	defer cancel()
	_ = create(ctx) // the next failure tries again
}

// persist repeats a request for MaxWait, as JetStream answers none while it elects a leader.
func (n *Node) persist(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, max(n.config.MaxWait, n.config.Lease)) // one whole attempt at least
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, n.config.Lease)
		err := request(attempt)
		cancel()
		if err == nil || n.isFinal(err) || !sleep(ctx, n.tick()) {
			return err
		}
	}
}

// isFinal reports whether a request failed in a way that no election explains.
func (n *Node) isFinal(err error) bool {
	_, answered := errors.AsType[*jetstream.APIError](err)
	alone := n.conn.IsConnected() && n.conn.ConnectedClusterName() == ""
	return alone && (answered || errors.Is(err, nats.ErrNoResponders)) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
}

// URL returns the address at which other nodes can join.
func (n *Node) URL() string { return n.config.URL }

// Close hands the node's partitions to others, closes its runtime as
// [stage.Runtime.Close] does, and disconnects. An embedded server stops too.
func (n *Node) Close(ctx context.Context) error {
	n.close.Do(func() {
		n.mu.Lock()
		n.beginLeave()
		services := n.services
		n.mu.Unlock()

		err := n.rt.Close(ctx)
		var shutting errgroup.Group
		for _, s := range services {
			shutting.Go(func() error { return s.shut(ctx) })
		}
		n.closeErr = cmp.Or(err, shutting.Wait())
		n.mu.Lock()
		n.endLife()
		n.mu.Unlock()
		n.goroutines.Wait()
		_ = n.conn.FlushTimeout(n.tick()) // the last words are a courtesy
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
	if n.life.Err() == nil {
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
func (n *Node) now() time.Duration { return time.Since(n.born) }

// at returns a time by that clock. One that is centuries away is brought nearer, so that sums do not overflow.
func (n *Node) at(t time.Time) time.Duration {
	const far = math.MaxInt64 / 2
	left := min(max(time.Until(t), -far), far)
	return left + n.now() // read second, so that it is never early
}

const ticksPerLease = 8

// tick is how often a node shows that it lives, and tries again what failed.
func (n *Node) tick() time.Duration { return n.config.Lease / ticksPerLease }

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// A bell wakes one goroutine, however often it is rung meanwhile.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// await calls ready under a lock, at least once, until it is true or ctx ends.
func await(ctx context.Context, mu *sync.Mutex, changed bell, ready func() bool) error {
	for {
		mu.Lock()
		ok := ready()
		mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
