package waggle_test

import (
	"context"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// compute keeps its P for a time, and returns how much it got done.
func compute(d time.Duration) (turns int) {
	for start := time.Now(); time.Since(start) < d; {
		turns++
	}
	return turns
}

// With one P, only a poll can wake the reader before Yield returns. The runtime's monitor makes one every 10 ms.
func TestYieldLetsTheNetworkBePolled(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Yield cannot bring the poll forward here")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	server, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	wantErr(t, err, nil)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer server.Close()
	var read atomic.Int64
	reader.Go(func() {
		for packet := make([]byte, 1); ; read.Add(1) {
			if _, err := server.Read(packet); err != nil {
				return
			}
		}
	})

	const packets = 50
	g, prompt := waggle.NewGate(waggle.Config{}), 0
	for sent := range int64(packets) {
		wantErr(t, g.Do(background, func(ctx context.Context) error {
			if _, err := server.WriteTo([]byte{0}, server.LocalAddr()); err != nil {
				return err
			}
			compute(ms)
			return waggle.Yield(ctx)
		}), nil)
		if read.Load() > sent {
			prompt++
		}
	}
	if prompt < packets*9/10 {
		t.Errorf("%d of %d packets were read within one Yield", prompt, packets)
	}
}

func TestYieldKeepsItsShareBesideWorkThatNeverYields(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var done atomic.Bool
	var hog sync.WaitGroup
	ours, theirs := 0, 0
	hog.Go(func() {
		for !done.Load() {
			theirs += compute(ms / 10)
		}
	})
	p := enter(background, t, waggle.NewGate(waggle.Config{}))
	defer p.Leave()
	for range 1000 {
		ours += compute(ms / 10)
		wantErr(t, waggle.Yield(p.Context()), nil)
	}
	done.Store(true)
	// Were it to poll every half millisecond, it would get a fortieth as much.
	if hog.Wait(); theirs > 8*ours {
		t.Errorf("it got %d turns, and the other %d", ours, theirs)
	}
}

func TestYieldPollsInOneBubbleAfterAnother(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for range 2 {
		withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
			const steps = 10
			var all sync.WaitGroup
			wantTook(t, steps*ms, func() {
				for range 4 {
					p := enter(background, t, g)
					// Two goroutines share each permit, and one leaves while the other may be polling.
					for _, steps := range []int{steps / 2, steps} {
						all.Go(func() {
							defer p.Leave()
							for range steps {
								time.Sleep(ms)
								if err := waggle.Yield(p.Context()); err != nil {
									t.Error(err)
								}
							}
						})
					}
				}
				all.Wait()
			})
		})
	}
}

func BenchmarkYield(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that it polls
	_ = waggle.NewGate(waggle.Config{}).Do(background, func(ctx context.Context) (err error) {
		for b.Loop() {
			err = waggle.Yield(ctx)
		}
		return err
	})
}
