package wagglenats_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle/internal/testport"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

func outsideServer(t *testing.T, o server.Options) (url string) { return startServer(t, o).ClientURL() }

func startServer(t *testing.T, o server.Options) *server.Server {
	o.Host, o.Port, o.NoSigs, o.StoreDir = "127.0.0.1", cmp.Or(o.Port, server.RANDOM_PORT), true, cmp.Or(o.StoreDir, t.TempDir())
	s := must(server.NewServer(&o))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	return s
}

func joinError(c wagglenats.Config) error {
	n, err := wagglenats.Join(bg, stage.NewRuntime(stage.RuntimeConfig{}), c)
	if err == nil {
		_ = n.Close(bg)
	}
	return err
}

func TestAnOutsideServerTakesCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	url := outsideServer(t, server.Options{
		JetStream: true, Username: "shop", Password: "right", TLSTimeout: 30, AuthTimeout: 30,
		TLSConfig: &tls.Config{Certificates: web.TLS.Certificates},
	})
	as := func(password string) wagglenats.Config {
		return wagglenats.Config{URL: url, Options: []nats.Option{nats.Secure(&tls.Config{RootCAs: roots}), nats.UserInfo("shop", password)}}
	}
	wantErr(t, joinError(as("wrong")), nats.ErrAuthorization)
	wantText(t, joinError(wagglenats.Config{URL: url}), "certificate")
	f := wagglenats.Exclusive(join(t, as("right")).Node, "work", always(echo[int]()), stage.Config{})
	wantEqual(t, "result", must(f.Call(patient(t), 7)), 7)
}

func TestASmallPayloadLimitIsKeptTo(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{URL: outsideServer(t, server.Options{JetStream: true, MaxPayload: 2048})})
	f := wagglenats.Shared(n.Node, "work", echo[[]byte](), stage.Config{})
	wantEqual(t, "length", len(must(f.Call(patient(t), make([]byte, 1<<20)))), 1<<20)
}

func TestJoinSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	embedded := must(url.Parse(hub(t, wagglenats.Config{}).URL()))
	wantEqual(t, "host", embedded.Hostname(), "127.0.0.1")
	for want, c := range map[string]wagglenats.Config{
		"already in use":   {Port: must(strconv.Atoi(embedded.Port()))},
		"no JetStream":     {URL: outsideServer(t, server.Options{})},
		"3 replicas":       {Replicas: 3},
		"Config.Lease":     {Lease: time.Millisecond},
		"Config.Cluster":   {Cluster: "a.b"},
		"Config.Runs":      {Runs: []string{"stock, save"}},
		"Config.CallsOnly": {CallsOnly: true, Runs: []string{"stock"}},
		"Config.Port and":  {URL: embedded.String(), StoreDir: t.TempDir()},
		"Config.MaxWait":   {MaxWait: -1},
		"give it a unit":   {MaxWait: 30},
	} {
		wantText(t, joinError(c), want)
	}
}

func TestConstructorsPanicOnAProgrammersMistake(t *testing.T) {
	t.Parallel()
	type order struct{ Lines []struct{ price int } }
	type user struct {
		Password string `json:"-"`
	}
	n := join(t, wagglenats.Config{})
	wagglenats.Shared(n.Node, "taken", echo[int](), stage.Config{})
	for want, mistake := range map[string]func(){
		"declared twice":                     func() { wagglenats.Shared(n.Node, "taken", echo[int](), stage.Config{}) },
		"letters, digits":                    func() { wagglenats.Remote[int, int](n.Node, "a.>") },
		"Lines.price, which is not exported": func() { wagglenats.Remote[order, int](n.Node, "a") },
		"user.Password":                      func() { wagglenats.Remote[int, *user](n.Node, "a") },
		"of kind interface":                  func() { wagglenats.Remote[map[string]any, int](n.Node, "a") },
		"Config.Partitions": func() {
			wagglenats.Partitioned(n.Node, "a", itself, always(echo[int]()), stage.Config{Partitions: -1})
		},
		"needs newHandler":      func() { wagglenats.Exclusive[int, int](n.Node, "a", nil, stage.Config{}) },
		"needs Config.StoreDir": func() { durable(n, wagglenats.DurableConfig{}, nil) },
		"negative":              func() { durable(n, wagglenats.DurableConfig{Attempts: -1}, nil) },
	} {
		func() {
			defer func() { wantText(t, recover(), want) }()
			mistake()
		}()
	}
}

func TestClustersOnOneServerAreApart(t *testing.T) {
	t.Parallel()
	url := hub(t, wagglenats.Config{}).URL()
	flows := map[string]stage.Flow[int, string]{}
	for _, name := range []string{"shop", "bank"} {
		h := stage.Each(func(context.Context, int) (string, error) { return name, nil })
		flows[name] = wagglenats.Exclusive(join(t, wagglenats.Config{URL: url, Cluster: name}).Node, "who", always(h), stage.Config{})
	}
	for name, f := range flows {
		wantEqual(t, "answer", must(f.Call(patient(t), 0)), name)
	}
}

func TestCloseDrainsAFlowThroughTheNodesOwnStages(t *testing.T) {
	t.Parallel()
	n := join(t, wagglenats.Config{})
	f := stage.Then(stage.Then(
		wagglenats.Shared(n.Node, "parse", echo[int](), stage.Config{}),
		wagglenats.Partitioned(n.Node, "stock", itself, always(echo[int]()), stage.Config{})),
		wagglenats.Exclusive(n.Node, "save", always(echo[int]()), stage.Config{}))
	var outcomes []<-chan error
	for i := range 3000 {
		outcomes = append(outcomes, send(bg, t, f, i))
	}
	wantOK(t, n.Close(patient(t)))
	for _, outcome := range outcomes {
		wantOK(t, receive(t, outcome))
	}
	wantErr(t, f.Send(bg, 0, nil), stage.ErrClosed)
}

func TestWhenAHostGivesUpOnClosingItsCallersAreTold(t *testing.T) {
	t.Parallel()
	here := hub(t, wagglenats.Config{})
	there, started := join(t, wagglenats.Config{URL: here.URL()}), make(chan struct{})
	wagglenats.Shared(there.Node, "deaf", stage.Each(func(context.Context, int) (int, error) {
		close(started)
		<-t.Context().Done()
		return 0, nil
	}), stage.Config{})
	outcome := send(bg, t, wagglenats.Remote[int, int](here.Node, "deaf"), 0)
	receive(t, started)
	wantErr(t, closeWithin(there.Node, 50*ms), context.DeadlineExceeded)
	wantErr(t, receive(t, outcome), stage.ErrOutcomeUnknown)
}

func TestNodesThatCloseTogetherDrainThroughEachOther(t *testing.T) {
	t.Parallel()
	l, url := &ledger{t: t}, hub(t, wagglenats.Config{}).URL()
	a, b := join(t, wagglenats.Config{URL: url}), join(t, wagglenats.Config{URL: url})
	var outcomes []<-chan error
	open := make(chan struct{})
	held := stage.Each(func(_ context.Context, e event) (event, error) { <-open; return e, nil })
	for i, f := range []stage.Flow[event, event]{
		stage.Then(stage.Shared(a.rt, "held", held, stage.Config{}), l.stage(a, "a")),
		stage.Then(stage.Shared(b.rt, "held", held, stage.Config{}), l.stage(b, "b")),
	} {
		for n := range 10 * keys / 2 {
			outcomes = append(outcomes, send(bg, t, f, event{2*n%keys + i, 2 * n / keys}))
		}
	}
	l.awaitOwners(map[string]int{"a": 3, "b": 3})
	var closing sync.WaitGroup
	for _, n := range []node{a, b} {
		closing.Go(func() { wantOK(t, n.Close(patient(t))) })
		probe := stage.Shared(n.rt, "probe", echo[int](), stage.Config{})
		eventually(t, "it drains", func() bool { return probe.Send(bg, 0, nil) != nil })
	}
	close(open)
	closing.Wait()
	for _, outcome := range outcomes {
		wantOK(t, receive(t, outcome))
	}
}

func TestNodesRecoverWhenAServerComesBackWithAnEmptyStore(t *testing.T) {
	t.Parallel()
	port := must(testport.Reserve(bg)).Port
	first := startServer(t, server.Options{JetStream: true, Port: port})
	n := join(t, wagglenats.Config{URL: first.ClientURL(), Lease: shortLease})
	token := wagglenats.Exclusive(n.Node, "save", func(p stage.Partition) stage.Handler[int, uint64] {
		return stage.Each(func(context.Context, int) (uint64, error) { return p.Token, nil })
	}, stage.Config{})
	ran := make(chan int, 10)
	jobs := durable(n, wagglenats.DurableConfig{}, func(_ context.Context, j job) error { ran <- j.Value; return nil })
	before := must(token.Call(patient(t), 0))
	must(jobs.Call(patient(t), 1))
	receive(t, ran)

	first.Shutdown()
	first.WaitForShutdown()
	startServer(t, server.Options{JetStream: true, Port: port})
	eventually(t, "there is a new owner", func() bool { after, _ := token.Call(patient(t), 0); return after > before })
	must(jobs.Call(patient(t), 2))
	wantEqual(t, "job", receive(t, ran), 2)
}
