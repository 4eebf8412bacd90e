package wagglenats

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/propagation"

	"github.com/waggle/waggle/internal/work"
)

// Config sets up a [Node]. The zero value runs every stage in this process, on
// a NATS server of its own.
type Config struct {
	// URL lists outside NATS servers, with commas between. They need JetStream.
	// If it is empty, the node embeds a server that listens on loopback.
	URL string

	// Options are for the connection: nats.UserCredentials, nats.RootCAs,
	// nats.ClientCert and the like.
	Options []nats.Option

	// Port is the embedded server's. The default is a free one: see [Node.URL].
	Port int

	// StoreDir is where the embedded server keeps its streams. The default is a
	// directory that Close removes, with which [Durable] refuses to work.
	StoreDir string

	// Cluster keeps apart the programs that share a NATS account. The default is "default".
	Cluster string

	// Runs names the stages that this node runs. The default is all that it declares.
	Runs []string

	// CallsOnly makes it run none.
	CallsOnly bool

	// Lease is how long a node may be silent before others give up on it: from
	// 100 ms to an hour. The default is 3 s.
	Lease time.Duration

	// MaxWait is how long operations wait while no node can run them, before
	// they fail with [ErrNoNode]. The default is 30 s.
	MaxWait time.Duration

	// Replicas is how many NATS servers keep the leases and durable work, up
	// to 5. The default is 3 if JetStream is clustered, and otherwise 1.
	Replicas int

	// Codec encodes inputs and outputs, and must be alike on all nodes. The default is CBOR.
	Codec Codec

	// Propagator carries a context's values between nodes. The default carries
	// its trace, as W3C Trace Context.
	Propagator propagation.TextMapPropagator
}

const (
	defaultLease      = 3 * time.Second
	defaultMaxWait    = 30 * time.Second
	defaultPartitions = 64
	defaultReplicas   = 3
	defaultMaxJobs    = 10_000_000
)

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	var faults []error
	fault := func(bad bool, format string, args ...any) {
		if bad {
			faults = append(faults, fmt.Errorf("wagglenats: Config."+format, args...))
		}
	}
	fault(c.URL != "" && (c.Port != 0 || c.StoreDir != ""), "Port and StoreDir are for an embedded server, but URL is set")
	fault(c.Port < 0 || c.Port > 65_535, "Port is %d, outside 0 to 65535", c.Port)
	fault(c.Cluster != "" && !validName.MatchString(c.Cluster), "Cluster is %q, and %s", c.Cluster, nameRule)
	fault(c.CallsOnly && len(c.Runs) > 0, "CallsOnly and Runs are both set")
	fault(c.Lease != 0 && (c.Lease < 100*time.Millisecond || c.Lease > time.Hour), "Lease is %v, outside 100ms to 1h", c.Lease)
	fault(c.MaxWait < 0, "MaxWait is %v, below 0", c.MaxWait)
	faults = append(faults, work.CheckUnit("wagglenats: Config.MaxWait", c.MaxWait))
	fault(c.Replicas < 0 || c.Replicas > 5, "Replicas is %d, outside 0 to 5", c.Replicas)
	for _, name := range c.Runs {
		fault(!validName.MatchString(name), "Runs has %q, and %s", name, nameRule)
	}
	return errors.Join(faults...)
}

// Names go into subjects, keys and the names of streams.
var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

const nameRule = "a name is 1 to 64 letters, digits, - or _"

func (c *Config) runs(name string) bool {
	return !c.CallsOnly && (len(c.Runs) == 0 || slices.Contains(c.Runs, name))
}
