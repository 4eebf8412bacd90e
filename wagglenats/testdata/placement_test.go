package stage_test

// This file joins the stage package's own tests, in which behaviour_test.go has
// put its functions in the place of the constructors.

import (
	"crypto/rand"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// A placement is a runtime's node, on a real NATS server. They talk through a
// pipe, because a socket would stop a bubble's clock.
type placement struct {
	node  *wagglenats.Node
	names map[string]int
}

var placements sync.Map // by runtime

// codecs are for the tests whose types the default one refuses.
var codecs = map[string]wagglenats.Codec{"TestAFlowPassesEachOutputOn": new(referenceCodec), "TestEachKeyKeepsItsOrderUnderLoad": new(referenceCodec)}

// A referenceCodec keeps each value, and sends only a key for it.
type referenceCodec struct{ sync.Map }

func (c *referenceCodec) Marshal(v any) ([]byte, error) {
	key, kept := rand.Text(), reflect.New(reflect.TypeOf(v).Elem()).Elem()
	kept.Set(reflect.ValueOf(v).Elem())
	c.Store(key, kept)
	return []byte(key), nil
}

func (c *referenceCodec) Unmarshal(key []byte, v any) error {
	kept, _ := c.LoadAndDelete(string(key))
	reflect.ValueOf(v).Elem().Set(kept.(reflect.Value))
	return nil
}

func place(t *testing.T, c stage.RuntimeConfig) *stage.Runtime {
	runtime.GC() // twice, to empty NATS's global pools, whose timers may not enter or leave a bubble
	runtime.GC()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	keepLeasesInMemory(t, s)
	rt := stage.NewRuntime(c)
	node, err := wagglenats.Join(t.Context(), rt, wagglenats.Config{
		URL: "nats://pipe", Options: []nats.Option{nats.InProcessServer(s)}, Lease: time.Minute, Codec: codecs[t.Name()],
	})
	if err != nil {
		t.Fatal(err)
	}
	placements.Store(rt, &placement{node, map[string]int{}})
	t.Cleanup(func() {
		_ = node.Close(bg)
		s.Shutdown()
		s.WaitForShutdown()
		placements.Delete(rt)
	})
	return rt
}

// keepLeasesInMemory spares each of some hundred servers its writes to disk.
func keepLeasesInMemory(t *testing.T, s *server.Server) {
	conn, err := nats.Connect("", nats.InProcessServer(s))
	wantOK(t, err)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	_, err = js.CreateKeyValue(bg, jetstream.KeyValueConfig{Bucket: "waggle-default", Storage: jetstream.MemoryStorage})
	wantOK(t, err)
}

// nodeFor also makes the name fit for a cluster, where it must be unique.
func nodeFor(rt *stage.Runtime, name *string) *wagglenats.Node {
	v, _ := placements.Load(rt)
	p := v.(*placement)
	*name = regexp.MustCompile(`\W`).ReplaceAllString(*name, "-")
	if p.names[*name]++; p.names[*name] > 1 {
		*name = fmt.Sprint(*name, p.names[*name])
	}
	return p.node
}

func remoteShared[I, O any](rt *stage.Runtime, name string, h stage.Handler[I, O], c stage.Config) stage.Flow[I, O] {
	n := nodeFor(rt, &name)
	return wagglenats.Shared(n, name, h, c)
}

func remoteExclusive[I, O any](rt *stage.Runtime, name string, h stage.Handler[I, O], c stage.Config) stage.Flow[I, O] {
	n := nodeFor(rt, &name)
	return wagglenats.Exclusive(n, name, func(stage.Partition) stage.Handler[I, O] { return h }, c)
}

func remotePartitioned[I, O any, K stage.Key](rt *stage.Runtime, name string, key func(I) K, newHandler func(stage.Partition) stage.Handler[I, O], c stage.Config) stage.Flow[I, O] {
	n := nodeFor(rt, &name)
	return wagglenats.Partitioned(n, name, key, newHandler, c)
}
