package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/internal/pgtest"
)

const partnerTime, slowPartnerTime = 50 * time.Millisecond, 500 * time.Millisecond

// A lab is the database and the partner. The partner runs here, beside the sender of the load.
type lab struct {
	db      *pgtest.Server
	partner *httptest.Server
	slow    atomic.Bool
}

func newLab(ctx context.Context) (_ *lab, err error) {
	l := new(lab)
	if l.db, err = pgtest.Start(ctx, "jit = off", "autovacuum = off"); err != nil {
		return nil, err
	}
	if err := fill(ctx, l.db.URL()); err != nil {
		return nil, errors.Join(err, l.db.Close())
	}
	l.partner = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if l.slow.Load() {
			time.Sleep(slowPartnerTime)
		} else {
			time.Sleep(partnerTime)
		}
	}))
	return l, nil
}

func (l *lab) close() {
	l.partner.Close()
	l.db.Close()
}

// A result is the requests of one run that count, and what became of them.
type result struct {
	requests []load.Request
	outcomes []load.Outcome
}

// measure sends traffic to a new process, so that every side starts cold and has a scheduler of its own.
func (l *lab) measure(ctx context.Context, s side, t traffic) (result, error) {
	address, stop, err := l.start(ctx, s)
	if err != nil {
		return result{}, err
	}
	if l.slow.Store(false); t.slowFrom > 0 {
		defer time.AfterFunc(t.slowFrom, func() { l.slow.Store(true) }).Stop()
	}
	outcomes, err := load.Run(ctx, load.Plan{Address: address, Connections: 256, Requests: t.requests, Callers: t.callers})
	if err := errors.Join(err, stop()); err != nil {
		return result{}, err
	}
	if i := slices.IndexFunc(outcomes, load.Outcome.Failed); i >= 0 {
		fmt.Fprintln(os.Stderr, "the first failure:", outcomes[i].Fault)
	}
	first := slices.IndexFunc(t.requests, func(r load.Request) bool { return r.At >= t.slowFrom })
	if first < 0 {
		return result{}, errors.New("the run is too short to have any request")
	}
	return result{t.requests[first:], outcomes[first:]}, nil
}

// capacity returns how many requests a second the plain shop serves to callers that keep it busy.
func (l *lab) capacity(ctx context.Context) (float64, error) {
	t := traffic{requests: atOnce(500 * runtime.NumCPU()), callers: 8 * runtime.NumCPU()}
	r, err := l.measure(ctx, side{name: "plain"}, t)
	var took time.Duration
	for _, o := range r.outcomes {
		if took = max(took, o.Latency); o.Fault != "" { // all were planned for the start
			return 0, errors.New(o.Fault)
		}
	}
	return float64(len(r.outcomes)) / took.Seconds(), err
}

// childVariable holds a side's name, and the URLs of the database and the partner.
const childVariable = "WAGGLE_BENCH_SERVICE"

func (l *lab) start(ctx context.Context, s side) (address string, stop func() error, _ error) {
	self, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), fmt.Sprintf("%s=%s %s %s", childVariable, s.name, l.db.URL(), l.partner.URL)), os.Stderr
	in, errIn := child.StdinPipe()
	out, errOut := child.StdoutPipe()
	if err := errors.Join(errIn, errOut, child.Start()); err != nil {
		return "", nil, err
	}
	stop = func() error { return errors.Join(in.Close(), child.Wait()) }
	if address, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		return "", nil, errors.Join(errors.New("the shop did not start"), stop())
	}
	return strings.TrimSpace(address), stop, nil
}

// serveIfChild is the other end of start. It serves until its input closes, and then exits.
func serveIfChild() {
	words := strings.Fields(os.Getenv(childVariable))
	if len(words) != 3 {
		return
	}
	s, err := parseSide(words[0])
	if err != nil {
		log.Fatal(err)
	}
	if s.spare {
		waggle.SpareProcs()
	}
	shop, err := newShop(s, words[1], words[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(httptest.NewServer(shop).Listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}
