package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waggle/waggle/stage"
)

// A trial is three NATS servers and three nodes, which one fault strikes while
// calls and durable jobs go through them.
type trial struct {
	fault string // kill, pause or server
	jobs  int
	lease time.Duration
}

var faults = []string{"kill", "pause", "server"}

// A result is what a trial saw.
type result struct {
	gap                     time.Duration // the longest that a key went without a success
	calls, unknown, failed  int
	unanswered, contradicts int // calls with no outcome, and with one that the store contradicts
	accepted, lost          int // jobs
	storeScore
}

// broken returns the promises that did not hold.
func (v result) broken() error {
	if v.unanswered+v.contradicts+v.lost+v.twoOwners+v.changedIDs > 0 {
		return fmt.Errorf("a promise was broken: %+v", v)
	}
	return nil
}

func measureFaults(ctx context.Context) (broken error) {
	var rows []table.Row
	for _, fault := range faults {
		if *only != "" && *only != fault {
			continue
		}
		v, err := trial{fault, *jobs, 3 * time.Second}.run(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", fault, err)
		}
		broken = errors.Join(broken, v.broken())
		rows = append(rows, table.Row{fault, v.gap.Round(100 * time.Millisecond), v.calls, v.unknown, v.failed, v.unanswered, v.contradicts,
			v.fencedOff, v.twoOwners, v.accepted, v.lost, v.jobRepeats})
	}
	printTable(table.Row{"Fault", "Longest gap", "Calls", "Unknown", "Did not run", "No outcome", "Wrong outcome",
		"Fenced off", "Two owners", "Jobs accepted", "Lost", "Repeated"}, rows)
	return broken
}

// trialTimeout is how long a trial waits for what should take seconds.
const trialTimeout = time.Minute

func (t trial) run(ctx context.Context) (v result, err error) {
	err = inLab(ctx, func(l *lab) error {
		store, address, err := serveStore(l.ctx)
		if err != nil {
			return err
		}
		servers, urls, err := l.startServers(3)
		if err != nil {
			return err
		}
		startingAt := func(i int) *nodeRole {
			return &nodeRole{Stages: "faults", URL: strings.Join(slices.Concat(urls[i:], urls[:i]), ","), Cluster: "trial", Lease: t.lease, Store: address}
		}
		node, rt, leave, err := l.joinAsCaller(startingAt(0))
		if err != nil {
			return err
		}
		defer leave()
		nodes := make([]*os.Process, 3)
		for i := range nodes {
			if nodes[i], _, err = l.start(role{Node: startingAt(i)}); err != nil {
				return err
			}
		}
		calls, jobs := ledger(node, rt, nil)
		if err := gatherLeaders(l.ctx, urls[0], serverName(0)); err != nil {
			return err
		}

		c, j := startCallers(calls), new(jobLoad)
		if !await(l.ctx, func() bool { return c.allServedSince(c.started) }) {
			return errors.New("service never began")
		}
		c.forgetGaps()
		go j.send(l.ctx, jobs, t.jobs)
		await(l.ctx, func() bool { return store.jobsRun() >= t.jobs/3 })
		if err := t.strike(nodes[0], servers[0]); err != nil {
			return err
		}
		settled := time.Now().Add(2 * t.lease) // by when all that the fault sets off has begun
		await(l.ctx, func() bool { return int(j.outcomes.Load()) == t.jobs && store.jobsRun() >= int(j.accepted.Load()) })
		await(l.ctx, func() bool { return c.allServedSince(settled) })
		c.stop.Store(true)
		await(l.ctx, func() bool { return c.inFlight.Load() == 0 })

		store.mu.Lock()
		defer store.mu.Unlock()
		v = c.checkOutcomes(store.calls)
		v.storeScore, v.accepted = store.score, int(j.accepted.Load())
		v.unanswered += t.jobs - int(j.outcomes.Load())
		for n, id := range j.ids.Range {
			if store.jobs[n.(int)] != id {
				v.lost++
			}
		}
		return l.ctx.Err()
	})
	return v, err
}

func (t trial) strike(node, server *os.Process) error {
	switch t.fault {
	case "kill":
		return node.Kill()
	case "server":
		return server.Kill()
	}
	err := node.Signal(syscall.SIGSTOP)
	time.Sleep(2 * t.lease)
	return errors.Join(err, node.Signal(syscall.SIGCONT))
}

// await reports whether something came about within trialTimeout.
func await(ctx context.Context, holds func() bool) bool {
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(start) > trialTimeout {
			return false
		}
	}
	return true
}

// gatherLeaders makes one server lead the leases, the jobs and their consumer,
// so that killing it is the worst case.
func gatherLeaders(ctx context.Context, url, server string) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	const leases, jobs = "KV_waggle-trial", "waggle+trial+jobs+jobs"
	leads := func(c *jetstream.ClusterInfo, stepDown string) bool {
		if c.Leader != server {
			_, _ = conn.Request("$JS.API."+stepDown, fmt.Appendf(nil, `{"placement": {"preferred": %q}}`, server), time.Second)
		}
		return c.Leader == server
	}
	gathered := await(ctx, func() bool {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		for _, name := range []string{leases, jobs} {
			if s, err := js.Stream(ctx, name); err != nil || !leads(s.CachedInfo().Cluster, "STREAM.LEADER.STEPDOWN."+name) {
				return false
			}
		}
		c, err := js.Consumer(ctx, jobs, "workers")
		return err == nil && leads(c.CachedInfo().Cluster, "CONSUMER.LEADER.STEPDOWN."+jobs+".workers")
	})
	if !gathered {
		return errors.New("the leaders did not move to one server")
	}
	return nil
}

// callers keep one call in flight for each key, with no deadline.
type callers struct {
	started  time.Time
	stop     atomic.Bool
	inFlight atomic.Int64

	mu       sync.Mutex
	outcomes map[int]error
	served   [ledgerKeys]time.Time
	gap      time.Duration
}

func startCallers(f stage.Flow[int, int]) *callers {
	c := &callers{started: time.Now(), outcomes: map[int]error{}}
	c.inFlight.Store(ledgerKeys)
	for key := range ledgerKeys {
		go func() {
			defer c.inFlight.Add(-1)
			for n := key; !c.stop.Load(); n += ledgerKeys {
				_, err := f.Call(context.Background(), n)
				c.mu.Lock()
				if c.outcomes[n] = err; err == nil {
					c.gap, c.served[key] = max(c.gap, time.Since(c.served[key])), time.Now()
				}
				c.mu.Unlock()
			}
		}()
	}
	return c
}

func (c *callers) allServedSince(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.served[:], t.After)
}

func (c *callers) forgetGaps() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gap = 0
}

// checkOutcomes compares what the callers were told with how often the store saw each call.
func (c *callers) checkOutcomes(written map[int]int) result {
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := slices.MinFunc(c.served[:], time.Time.Compare)
	v := result{gap: max(c.gap, time.Since(oldest)), calls: len(c.outcomes), unanswered: int(c.inFlight.Load())}
	for n, err := range c.outcomes {
		least, most := 1, 1
		if errors.Is(err, stage.ErrOutcomeUnknown) {
			least, v.unknown = 0, v.unknown+1
		} else if err != nil {
			least, most, v.failed = 0, 0, v.failed+1
		}
		if written[n] < least || written[n] > most {
			v.contradicts++
		}
	}
	return v
}

type jobLoad struct {
	outcomes, accepted atomic.Int64
	ids                sync.Map // of those accepted
}

// send keeps 1,024 jobs on their way, so that a fault comes while some are being stored.
func (j *jobLoad) send(ctx context.Context, f stage.Flow[int, string], jobs int) {
	room := make(chan struct{}, 1024)
	for n := range jobs {
		room <- struct{}{}
		done := func(id string, err error) {
			if err == nil {
				j.ids.Store(n, id)
				j.accepted.Add(1)
			}
			j.outcomes.Add(1)
			<-room
		}
		if err := f.Send(ctx, n, done); err != nil {
			done("", err)
		}
	}
}
