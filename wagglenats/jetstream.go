package wagglenats

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// These are the server's error codes for which the client has no name.
const (
	codeAccountFull jetstream.ErrorCode = 10002
	codeTooLarge    jetstream.ErrorCode = 10054
	codeNotACluster jetstream.ErrorCode = 10074
	codeStoreFailed jetstream.ErrorCode = 10077
	codeNoSuchTier  jetstream.ErrorCode = 10120 // the account may not have so many replicas
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, e.ErrorCode)
}

func (n *Node) bucket() jetstream.KeyValue { return *n.tables.Load() }

// openBucket finds the bucket of lease tables, or creates it.
func (n *Node) openBucket(ctx context.Context) error {
	name := "waggle-" + n.config.Cluster
	bucket, err := n.js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		err = n.withReplicas(func(replicas int) (err error) {
			bucket, err = n.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: replicas})
			return err
		})
	}
	if errors.Is(err, jetstream.ErrBucketExists) { // another node was quicker, with other settings
		bucket, err = n.js.KeyValue(ctx, name)
	}
	if err == nil {
		n.tables.Store(&bucket)
	}
	return err
}

// withReplicas creates something with Config.Replicas, or else with 3 if
// JetStream is clustered. Only JetStream can say whether it is: a single leaf
// server has a cluster's name, and one without may lead to a cluster.
func (n *Node) withReplicas(create func(replicas int) error) error {
	replicas := n.config.Replicas
	if replicas == 0 {
		replicas = defaultReplicas
	}
	err := create(replicas)
	if n.config.Replicas == 0 && hasCode(err, codeNotACluster, codeNoSuchTier) {
		replicas, err = 1, create(1)
	}
	if err != nil {
		return fmt.Errorf("with %d replicas: %w", replicas, err)
	}
	return nil
}

// reconcile applies one of Waggle's settings to a stream's or consumer's field,
// and reports whether that needs an update. The metadata remembers the value
// that a node last applied. So an operator's change stays until the program's
// own setting changes, and a mere default never replaces what it finds.
func reconcile[T comparable](metadata *map[string]string, setting string, field *T, want T, isDefault bool) bool {
	key, text := "waggle."+setting, fmt.Sprint(want)
	if last, ok := (*metadata)[key]; last == text || !ok && isDefault && *field != want {
		return false
	}
	if *metadata == nil {
		*metadata = map[string]string{}
	}
	*field, (*metadata)[key] = want, text
	return true
}

// repair creates again what has been deleted, or lost with a server's store. It
// does not wait long, because an election looks the same and needs no repair.
func (n *Node) repair(ctx context.Context, create func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, 2*n.tick())
	defer cancel()
	_ = create(ctx) // the next failure tries again
}

// retry repeats a request for MaxWait, as JetStream answers none while it elects a leader.
func (n *Node) retry(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, max(n.config.MaxWait, n.config.Lease)) // one whole attempt at least
	defer cancel()
	for pause := n.newBackoff(); ; {
		attempt, cancel := context.WithTimeout(ctx, n.config.Lease)
		err := request(attempt)
		cancel()
		if err == nil || n.isFinal(err) || !pause.wait(ctx) {
			return err
		}
	}
}

// isFinal reports whether a request failed in a way that no election explains.
func (n *Node) isFinal(err error) bool {
	_, answered := errors.AsType[*jetstream.APIError](err)
	alone := n.conn.IsConnected() && n.conn.ConnectedClusterName() == ""
	return alone && (answered || errors.Is(err, nats.ErrNoResponders)) || errors.Is(err, nats.ErrConnectionClosed) ||
		refusalOf(err) != nil || hasCode(err, jetstream.JSErrCodeJetStreamNotEnabledForAccount, codeNotACluster, codeNoSuchTier)
}
