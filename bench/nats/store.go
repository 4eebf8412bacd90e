package main

import (
	"context"
	"errors"
	"net"
	"net/rpc"
	"sync"
	"time"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// A Store is what the nodes write to. Its one defence is to refuse a token
// lower than the highest that it has seen; its other fields count what it saw.
type Store struct {
	mu         sync.Mutex
	partitions map[int]*partition
	calls      map[int]int    // how often each was written
	jobs       map[int]string // the ID under which each ran
	score      storeScore
}

type storeScore struct {
	fencedOff  int // writes that it refused
	twoOwners  int // signs that two owners took a partition for their own
	jobRepeats int
	changedIDs int
}

type partition struct {
	token uint64
	count int
}

// A Write adds calls to a partition. Its owner keeps their count in memory, so
// a write by another owner in between would show.
type Write struct {
	Partition int
	Token     uint64
	Count     int
	Calls     []int
}

var errFencedOff = errors.New("the partition has a later owner")

// Open fences a partition for a new owner, and gives its count.
func (s *Store) Open(w Write, count *int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.partitions[w.Partition]
	switch {
	case p == nil:
		p = new(partition)
		s.partitions[w.Partition] = p
	case w.Token == p.token:
		s.score.twoOwners++
	}
	p.token, *count = max(p.token, w.Token), p.count
	return nil
}

// Write stores calls, unless their owner was replaced.
func (s *Store) Write(w Write, accepted *bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.partitions[w.Partition]
	if *accepted = w.Token >= p.token; !*accepted {
		s.score.fencedOff++
		return nil
	}
	if w.Count != p.count {
		s.score.twoOwners++
	}
	p.count += len(w.Calls)
	for _, call := range w.Calls {
		s.calls[call]++
	}
	return nil
}

// Run notes jobs.
func (s *Store) Run(jobs []wagglenats.Job[int], _ *bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range jobs {
		if id, ran := s.jobs[j.Value]; ran {
			if s.score.jobRepeats++; id != j.ID {
				s.score.changedIDs++
			}
		}
		s.jobs[j.Value] = j.ID
	}
	return nil
}

func (s *Store) jobsRun() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.jobs)
}

func serveStore(ctx context.Context) (_ *Store, address string, _ error) {
	s, server := &Store{partitions: map[int]*partition{}, calls: map[int]int{}, jobs: map[int]string{}}, rpc.NewServer()
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err = errors.Join(err, server.Register(s)); err != nil {
		return nil, "", err
	}
	context.AfterFunc(ctx, func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go server.ServeConn(conn)
		}
	}()
	return s, l.Addr().String(), nil
}

func dialStore(address string) (*rpc.Client, error) { return rpc.Dial("tcp", address) }

const ledgerKeys = 128

// ledger declares the stages that the faults strike. A call's key is its number's remainder.
func ledger(node *wagglenats.Node, rt *stage.Runtime, store *rpc.Client) (calls stage.Flow[int, int], jobs stage.Flow[int, string]) {
	check := wagglenats.Shared(node, "check", stage.Each(func(_ context.Context, n int) (int, error) { return n, nil }), stage.Config{})
	write := wagglenats.Partitioned(node, "write", func(n int) int { return n % ledgerKeys }, func(p stage.Partition) stage.Handler[int, int] {
		w := Write{Partition: p.Index, Token: p.Token}
		if err := store.Call("Store.Open", w, &w.Count); err != nil {
			panic(err)
		}
		return stage.Batch(func(_ context.Context, in []int, _ []stage.Result[int]) error {
			time.Sleep(20 * time.Millisecond) // so that a pause is likely to find it here, past its lease's check
			var accepted bool
			if w.Calls = in; store.Call("Store.Write", w, &accepted) != nil || !accepted {
				return errFencedOff
			}
			w.Count += len(in)
			return nil
		})
	}, stage.Config{})
	run := stage.Shared(rt, "run", stage.Batch(func(_ context.Context, in []wagglenats.Job[int], _ []stage.Result[bool]) error {
		time.Sleep(20 * time.Millisecond) // and a fault finds jobs in progress
		return store.Call("Store.Run", in, new(bool))
	}), stage.Config{Limit: 2})
	return stage.Then(check, write), wagglenats.Durable(node, "jobs", run, wagglenats.DurableConfig{})
}
