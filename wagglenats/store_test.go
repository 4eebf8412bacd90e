package wagglenats_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/testport"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

const (
	bucket     = "waggle-default"
	jobStream  = "waggle+default+jobs+jobs"
	deadStream = "waggle+default+dead+jobs"
)

// operator returns JetStream as an administrator sees it.
func operator(t *testing.T, url string) jetstream.JetStream {
	conn := must(nats.Connect(url))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn))
}

func stored(js jetstream.JetStream, stream string) int {
	s, err := js.Stream(bg, stream)
	if err != nil {
		return -1
	}
	return int(s.CachedInfo().State.Msgs)
}

func tokenHandler(p stage.Partition) stage.Handler[int, uint64] {
	return stage.Each(func(context.Context, int) (uint64, error) { return p.Token, nil })
}

// tokenStage returns an exclusive stage that answers with its fencing token.
func tokenStage(n node) stage.Flow[int, uint64] {
	return wagglenats.Exclusive(n.Node, "save", tokenHandler, stage.Config{})
}

// awaitTokenAbove fails the test if it meets a lower token on the way.
func awaitTokenAbove(t *testing.T, f stage.Flow[int, uint64], before uint64) (after uint64) {
	t.Helper()
	eventually(t, "there is a new owner", func() bool {
		var err error
		if after, err = f.Call(patient(t), 0); err == nil && after < before {
			t.Fatalf("token %d came after %d", after, before)
		}
		return after > before
	})
	return after
}

// A restorable is a server that can go back to a copy of its store.
type restorable struct {
	*server.Server
	t           *testing.T
	port        int
	dir, backup string
}

func startRestorable(t *testing.T) *restorable {
	r := &restorable{t: t, port: must(testport.Reserve(bg)).Port, dir: t.TempDir(), backup: t.TempDir()}
	r.start()
	return r
}

func (r *restorable) start() {
	r.Server = startServer(r.t, server.Options{JetStream: true, StoreDir: r.dir, Port: r.port})
}

func (r *restorable) restartAfterCopy(to, from string) {
	r.Shutdown()
	r.WaitForShutdown()
	wantOK(r.t, os.RemoveAll(to))
	wantOK(r.t, os.CopyFS(to, os.DirFS(from)))
	r.start()
}

func TestServiceResumesAndTokensRiseWhenAStoreComesBackOlder(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("all nodes restart=", restart), func(t *testing.T) {
			t.Parallel()
			s := startRestorable(t)
			config := wagglenats.Config{URL: s.ClientURL(), Lease: shortLease}
			var n node
			var f stage.Flow[int, uint64]
			var token uint64
			replaceOwner := func() {
				n = join(t, config)
				f = tokenStage(n)
				token = awaitTokenAbove(t, f, token)
			}
			replaceOwner()
			wantOK(t, n.Close(patient(t)))
			s.restartAfterCopy(s.backup, s.dir)
			for range 10 {
				replaceOwner()
				wantOK(t, n.Close(patient(t)))
			}
			if !restart {
				replaceOwner()
			}
			if s.restartAfterCopy(s.dir, s.backup); restart {
				replaceOwner()
			} else {
				awaitTokenAbove(t, f, token)
			}
		})
	}
}

func TestATableThatIsRemovedIsCreatedAgain(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(jetstream.JetStream, jetstream.KeyValue) error{
		"key deleted":    func(_ jetstream.JetStream, kv jetstream.KeyValue) error { return kv.Delete(bg, "save") },
		"key purged":     func(_ jetstream.JetStream, kv jetstream.KeyValue) error { return kv.Purge(bg, "save") },
		"bucket deleted": func(js jetstream.JetStream, _ jetstream.KeyValue) error { return js.DeleteKeyValue(bg, bucket) },
		"bucket purged": func(js jetstream.JetStream, _ jetstream.KeyValue) error {
			return must(js.Stream(bg, "KV_"+bucket)).Purge(bg)
		},
		"key overwritten": func(_ jetstream.JetStream, kv jetstream.KeyValue) error {
			_, err := kv.PutString(bg, "save", "a mistake")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := join(t, wagglenats.Config{Lease: shortLease / 2})
			f, js := tokenStage(n), operator(t, n.URL())
			before := must(f.Call(patient(t), 0))
			wantOK(t, remove(js, must(js.KeyValue(bg, bucket))))
			awaitTokenAbove(t, f, before)
		})
	}
}

// wantFewMessages checks a rate, which a slow machine can only lower.
func wantFewMessages(t *testing.T, s *server.Server, during func()) {
	t.Helper()
	start, before := time.Now(), must(s.Varz(nil)).InMsgs
	during()
	if sent := must(s.Varz(nil)).InMsgs - before; float64(sent) > 100+200*time.Since(start).Seconds() {
		t.Errorf("%d messages in %v", sent, time.Since(start))
	}
}

func TestANewNodeWaitsQuietlyForTheLeasesOfADeletedTable(t *testing.T) {
	t.Parallel()
	s := startServer(t, server.Options{JetStream: true})
	var c cable
	before := must(tokenStage(join(t, c.config(s.ClientURL(), shortLease))).Call(patient(t), 0))
	c.set(true)
	wantOK(t, must(operator(t, s.ClientURL()).KeyValue(bg, bucket)).Delete(bg, "save"))
	wantFewMessages(t, s, func() {
		start := time.Now()
		awaitTokenAbove(t, tokenStage(join(t, wagglenats.Config{URL: s.ClientURL(), Lease: shortLease, MaxWait: 5 * time.Second})), before)
		if waited := time.Since(start); waited < shortLease {
			t.Errorf("it took over after %v, while the last owner's lease could still run", waited)
		}
	})
}

func TestNodesBackOffWhileJetStreamIsGone(t *testing.T) {
	t.Parallel()
	s := startServer(t, server.Options{JetStream: true})
	n := join(t, wagglenats.Config{URL: s.ClientURL(), Lease: shortLease})
	f, jobs := tokenStage(n), durable(n, wagglenats.DurableConfig{}, func(context.Context, job) error { return nil })
	must(f.Call(patient(t), 0))
	must(jobs.Call(patient(t), 0))
	wantOK(t, s.ShutdownJetStream())
	wantFewMessages(t, s, func() {
		ctx, cancel := context.WithTimeout(bg, 2*shortLease)
		defer cancel()
		_, err := jobs.Call(ctx, 0)
		wantErr(t, err, context.DeadlineExceeded, stage.ErrOutcomeUnknown)
	})
	_ = closeWithin(n.Node, ms)
}

// A bucket's revisions count the writes of all its stages, so they can be large.
func TestTokensRiseWhenABusyBucketIsReplacedByAnEmptyOne(t *testing.T) {
	t.Parallel()
	url := outsideServer(t, server.Options{JetStream: true})
	js := operator(t, url)
	must(js.CreateStream(bg, jetstream.StreamConfig{
		Name: "KV_" + bucket, Subjects: []string{"$KV." + bucket + ".>"}, MaxMsgsPerSubject: 1, AllowDirect: true, FirstSeq: 1e10,
	}))
	var token uint64
	for i := range 3 {
		if i == 2 {
			wantOK(t, js.DeleteKeyValue(bg, bucket))
		}
		n := join(t, wagglenats.Config{URL: url})
		token = awaitTokenAbove(t, tokenStage(n), token)
		wantOK(t, n.Close(patient(t)))
	}
}

func TestTokensRiseAboveThoseOfANodeWhoseClockWasAhead(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{Lease: shortLease / 2})
	kv := must(operator(t, n.URL()).KeyValue(bg, bucket))
	tomorrow := uint64(time.Now().Add(24 * time.Hour).UnixMicro())
	must(kv.Put(bg, "save", must(cbor.Marshal(struct{ Epoch uint64 }{tomorrow}))))
	f := tokenStage(n)
	before := awaitTokenAbove(t, f, tomorrow)
	wantOK(t, kv.Purge(bg, "save"))
	awaitTokenAbove(t, f, before)
}

func TestANodeJoinsASingleLeafServer(t *testing.T) {
	t.Parallel()
	center := server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, LeafNode: server.LeafNodeOpts{Host: "127.0.0.1", Port: -1}}
	s := must(server.NewServer(&center))
	s.Start()
	t.Cleanup(s.Shutdown)
	eventually(t, "the hub listens", func() bool { return s.ReadyForConnections(time.Second) })
	remote := &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", must(s.Varz(nil)).LeafNode.Port)}
	leaf := outsideServer(t, server.Options{
		ServerName: "edge", JetStream: true, JetStreamDomain: "edge",
		LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{remote}}}},
	})
	n, ran := join(t, wagglenats.Config{URL: leaf, MaxWait: 5 * time.Second}), make(chan int, 1)
	must(tokenStage(n).Call(patient(t), 0))
	must(durable(n, wagglenats.DurableConfig{}, func(_ context.Context, j job) error { ran <- j.Value; return nil }).Call(patient(t), 7))
	wantEqual(t, "job", receive(t, ran), 7)
	wantText(t, joinError(wagglenats.Config{URL: leaf, Cluster: "other", Replicas: 3}), "3 replicas", "non-clustered")
}

// startCluster returns the address of one of three servers.
func startCluster(t *testing.T) (url string) {
	var ports []int
	var routes string
	for range 3 {
		free := must(testport.Reserve(bg))
		ports, routes = append(ports, free.Port), routes+",nats://"+free.String()
	}
	for i, port := range ports {
		url = outsideServer(t, server.Options{
			JetStream: true, ServerName: fmt.Sprint("s", i), Routes: server.RoutesFromStr(routes[1:]),
			Cluster: server.ClusterOpts{Name: "three", Host: "127.0.0.1", Port: port},
		})
	}
	return url
}

func TestAClusterKeepsThreeReplicasAndRecoversInTheSameWays(t *testing.T) {
	t.Parallel()
	url := startCluster(t)
	n, js := join(t, wagglenats.Config{URL: url, Lease: shortLease}), operator(t, url)
	f := tokenStage(n)
	before := awaitTokenAbove(t, f, 0)
	wantOK(t, must(js.KeyValue(bg, bucket)).Delete(bg, "save"))
	awaitTokenAbove(t, f, before)

	c := wagglenats.DurableConfig{Attempts: 2, Backoff: ms, MaxJobs: 1}
	jobs := durable(hub(t, wagglenats.Config{URL: url}), c, nil)
	must(jobs.Call(patient(t), 0))
	wantErr(t, receive(t, send(bg, t, jobs, 0)), waggle.ErrRoomFull)
	var runs atomic.Int32
	durable(join(t, wagglenats.Config{URL: url}), c, func(context.Context, job) error { runs.Add(1); return errBoom })
	eventually(t, "the job is a dead letter", func() bool { return stored(js, deadStream) == 1 })
	wantEqual(t, "runs", runs.Load(), 2)
	for _, name := range []string{"KV_" + bucket, jobStream, deadStream, attemptStream} {
		wantEqual(t, name, must(js.Stream(bg, name)).CachedInfo().Config.Replicas, 3)
	}
}

func TestAnOperatorsSettingsStay(t *testing.T) {
	t.Parallel()
	url := outsideServer(t, server.Options{JetStream: true})
	js := operator(t, url)
	runOnce := func(c wagglenats.DurableConfig, lease time.Duration) {
		n, ran := join(t, wagglenats.Config{URL: url, Lease: lease}), make(chan int, 10)
		must(tokenStage(n).Call(patient(t), 0))
		must(durable(n, c, func(context.Context, job) error { ran <- 0; return nil }).Call(patient(t), 0))
		receive(t, ran)
		wantOK(t, n.Close(patient(t)))
	}
	streamConfig := func(name string) jetstream.StreamConfig { return must(js.Stream(bg, name)).CachedInfo().Config }
	consumerConfig := func() jetstream.ConsumerConfig {
		return must(js.Consumer(bg, jobStream, "workers")).CachedInfo().Config
	}
	settings := func() string {
		return string(must(json.Marshal([]any{streamConfig(jobStream), streamConfig(deadStream), streamConfig("KV_" + bucket), consumerConfig()})))
	}
	runOnce(wagglenats.DurableConfig{MaxJobs: 10}, 2*time.Second)
	for _, name := range []string{jobStream, deadStream, "KV_" + bucket} {
		c := streamConfig(name)
		c.MaxAge, c.MaxBytes, c.MaxMsgs, c.Compression, c.Description = 24*time.Hour, 1<<20, 77, jetstream.S2Compression, "ours"
		must(js.UpdateStream(bg, c))
	}
	c := consumerConfig()
	c.AckWait, c.MaxAckPending, c.MaxRequestBatch, c.MaxRequestExpires, c.SampleFrequency = time.Minute, 5, 2, 100*ms, "50%"
	must(js.UpdateConsumer(bg, jobStream, c))
	want := settings()
	runOnce(wagglenats.DurableConfig{MaxJobs: 10}, 2*time.Second)
	wantEqual(t, "settings", settings(), want)

	runOnce(wagglenats.DurableConfig{MaxJobs: 20}, 4*time.Second) // which change only what they stand for
	wantEqual(t, "MaxMsgs", streamConfig(jobStream).MaxMsgs, 20)
	wantEqual(t, "MaxAge", streamConfig(jobStream).MaxAge, 24*time.Hour)
	wantEqual(t, "AckWait", consumerConfig().AckWait, 4*time.Second)
	wantEqual(t, "MaxAckPending", consumerConfig().MaxAckPending, 5)
}

func TestAJobPastAnOperatorsLimitIsRefusedAndKnownNotToBeStored(t *testing.T) {
	t.Parallel()
	n := hub(t, wagglenats.Config{StoreDir: t.TempDir()})
	js := operator(t, n.URL())
	f := wagglenats.Durable(n.Node, "jobs", stage.Shared(n.rt, "do", echo[wagglenats.Job[[]byte]](), stage.Config{}), wagglenats.DurableConfig{})
	must(f.Call(patient(t), make([]byte, 1500)))
	c := must(js.Stream(bg, jobStream)).CachedInfo().Config
	c.MaxBytes, c.MaxMsgSize = 2500, 2000
	must(js.UpdateStream(bg, c))
	wantErr(t, receive(t, send(bg, t, f, make([]byte, 1500))), waggle.ErrRoomFull)
	err := receive(t, send(bg, t, f, make([]byte, 3000)))
	wantErr(t, err)
	wantText(t, err, "size exceeds")
}

func TestDeletedStreamsAndConsumersAreCreatedAgain(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{StoreDir: t.TempDir(), Lease: shortLease})
	js := operator(t, n.URL())
	f := durable(n, wagglenats.DurableConfig{Attempts: 2, Backoff: ms}, func(context.Context, job) error { return errBoom })
	for _, c := range []struct {
		remove func() error
		dead   int
	}{
		{func() error { return nil }, 1},
		{func() error { return js.DeleteConsumer(bg, jobStream, "workers") }, 2},
		{func() error { return js.DeleteStream(bg, jobStream) }, 3},
		{func() error { return js.DeleteStream(bg, deadStream) }, 1},
		{func() error { return js.DeleteStream(bg, attemptStream) }, 2},
	} {
		wantOK(t, c.remove())
		must(f.Call(patient(t), 0))
		eventually(t, "the job is a dead letter", func() bool {
			return stored(js, deadStream) == c.dead && stored(js, jobStream) == 0 && stored(js, attemptStream) <= 0
		})
		last := must(must(js.Stream(bg, deadStream)).GetLastMsgForSubject(bg, n.DeadLetters("jobs")))
		wantText(t, last.Header.Get(wagglenats.ErrorHeader), "boom")
	}
}

// testdata/store-v1.json is what a server held after commit 77164ae had run two
// stages, given up on one job and stored two more.
func TestAStoreWrittenByTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	type letter struct {
		To    string
		Pages []int
		Sent  time.Time
	}
	const lastToken, jobs, dead = 1798912577065153, "waggle+shop+jobs+mail", "waggle+shop+dead+mail"
	var streams []struct {
		Config    jetstream.StreamConfig
		Consumers []jetstream.ConsumerConfig
		Sequences []uint64
		Messages  []*nats.Msg
	}
	wantOK(t, json.Unmarshal(must(os.ReadFile("testdata/store-v1.json")), &streams))
	url := outsideServer(t, server.Options{JetStream: true})
	js := operator(t, url)
	for _, s := range streams {
		s.Config.FirstSeq = s.Sequences[0]
		must(js.CreateStream(bg, s.Config))
		for i, m := range s.Messages {
			m.Header.Del(jetstream.ExpectedLastSubjSeqHeader) // the versions that it names are gone
			wantEqual(t, "sequence", must(js.PublishMsg(bg, m)).Sequence, s.Sequences[i])
		}
		for _, c := range s.Consumers { // whose count of deliveries was that release's count of attempts
			wantOK(t, must(must(js.CreateConsumer(bg, s.Config.Name, c)).Next()).Nak())
		}
	}

	start, n := time.Now(), join(t, wagglenats.Config{URL: url, Cluster: "shop"})
	stock := wagglenats.Partitioned(n.Node, "stock", itself, tokenHandler, stage.Config{Partitions: 2})
	awaitTokenAbove(t, stock, lastToken)
	if waited := time.Since(start); waited < time.Second {
		t.Errorf("it took over after %v, though the table lists an owner with a lease of 1s", waited)
	}
	wantEqual(t, "result", must(wagglenats.Shared(n.Node, "parse", echo[int](), stage.Config{}).Call(patient(t), 7)), 7)

	ran := make(chan string, 2)
	wagglenats.Durable(n.Node, "mail", stage.Shared(n.rt, "send", stage.Each(func(ctx context.Context, j wagglenats.Job[letter]) (bool, error) {
		ran <- fmt.Sprintf("%q %v", waggle.From(ctx).Tenant, j)
		return true, nil
	}), stage.Config{}), wagglenats.DurableConfig{MaxJobs: 500})
	const sent = "2026-05-04 03:02:01.000000123 +0000 UTC"
	a, b := receive(t, ran), receive(t, ran)
	wantEqual(t, "first job", max(a, b), `"acme" {OYMIFIIGNYXRKHS4UFV7DM5Y66 2 {zoë [1 2] `+sent+`}}`)
	wantEqual(t, "second job", min(a, b), `"" {HTMQHGF44ZPBN6WTNFQFJ63SMG 1 {sam [] `+sent+`}}`)
	eventually(t, "both are acknowledged", func() bool { return stored(js, jobs) == 0 })

	m := must(must(js.Stream(bg, dead)).GetLastMsgForSubject(bg, n.DeadLetters("mail")))
	var value letter
	wantOK(t, cbor.Unmarshal(m.Data, &value))
	wantEqual(t, "dead letter", fmt.Sprint(value), "{nobody [9] "+sent+"}")
	wantEqual(t, "its ID", m.Header.Get(wagglenats.IDHeader), "TOV4YIC7KZ27D64K67VQ4O6R7Y")
	wantEqual(t, "its error", m.Header.Get(wagglenats.ErrorHeader), fmt.Sprintf("%q", "stage \"send\": no such \"box\"\nhere"))
}
