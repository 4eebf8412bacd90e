package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle/internal/testport"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// A lab starts processes, and ends them all with its context.
type lab struct {
	ctx      context.Context
	dir      string
	children []*exec.Cmd
}

func inLab(ctx context.Context, measure func(*lab) error) error {
	dir, err := os.MkdirTemp("", "waggle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithCancel(ctx)
	l := &lab{ctx: ctx, dir: dir}
	err = measure(l)
	cancel()
	for _, child := range l.children {
		_ = child.Wait()
	}
	return err
}

// A role says what a child process does. It is passed in the environment.
type role struct {
	Server *serverRole
	Node   *nodeRole
}

type serverRole struct {
	Name, Dir, Routes string
	ClusterPort       int
}

type nodeRole struct {
	Stages  string // cost, scale or faults
	URL     string
	Cluster string
	Lease   time.Duration
	Store   string // the fenced store's address
}

const roleVariable = "WAGGLE_BENCH_ROLE"

// start returns once the child has printed a line to say that it is ready.
func (l *lab) start(r role) (_ *os.Process, said string, _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	text, _ := json.Marshal(r)
	cmd := exec.CommandContext(l.ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+string(text)), os.Stderr
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, "", err
	}
	l.children = append(l.children, cmd)
	if said, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		return nil, "", fmt.Errorf("starting %s: %w", text, err)
	}
	return cmd.Process, strings.TrimSpace(said), nil
}

// runChild plays this process's role, if it has one, until its parent is gone.
func runChild() bool {
	var r role
	if json.Unmarshal([]byte(os.Getenv(roleVariable)), &r) != nil {
		return false
	}
	said, err := "ready", error(nil)
	if r.Server != nil {
		said, err = r.Server.play()
	} else {
		err = r.Node.play()
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(said)
	_, _ = io.Copy(io.Discard, os.Stdin)
	return true
}

func (r *serverRole) play() (url string, _ error) {
	o := &server.Options{ServerName: r.Name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: r.Dir}
	if r.Routes != "" {
		o.Cluster, o.Routes = server.ClusterOpts{Name: "bench", Host: "127.0.0.1", Port: r.ClusterPort}, server.RoutesFromStr(r.Routes)
	}
	s, err := server.NewServer(o)
	if err != nil {
		return "", err
	}
	if s.Start(); !s.ReadyForConnections(10 * time.Second) {
		return "", errors.New("the NATS server did not start")
	}
	return s.ClientURL(), nil
}

func serverName(i int) string { return "server-" + strconv.Itoa(i) }

// startServers starts one NATS server, or a cluster of them.
func (l *lab) startServers(n int) (processes []*os.Process, urls []string, _ error) {
	ports, routes := make([]int, n), []string(nil)
	for i := 0; n > 1 && i < n; i++ {
		free, err := testport.Reserve(l.ctx)
		if err != nil {
			return nil, nil, err
		}
		ports[i], routes = free.Port, append(routes, "nats://"+free.String())
	}
	for i := range n {
		p, url, err := l.start(role{Server: &serverRole{serverName(i), l.dir + "/" + serverName(i), strings.Join(routes, ","), ports[i]}})
		if err != nil {
			return nil, nil, err
		}
		processes, urls = append(processes, p), append(urls, url)
	}
	return processes, urls, nil
}

// join connects to the first of the role's servers that answers.
func (r *nodeRole) join(ctx context.Context, rt *stage.Runtime, callsOnly bool) (*wagglenats.Node, error) {
	return wagglenats.Join(ctx, rt, wagglenats.Config{
		URL: r.URL, Cluster: r.Cluster, Lease: r.Lease, CallsOnly: callsOnly, Options: []nats.Option{nats.DontRandomize()},
	})
}

func (r *nodeRole) play() error {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	node, err := r.join(context.Background(), rt, false)
	if err != nil {
		return err
	}
	switch r.Stages {
	case "cost":
		echoes(node)
		return replyToRequests(r.URL)
	case "scale":
		sleepers(node)
	case "faults":
		store, err := dialStore(r.Store)
		if err != nil {
			return err
		}
		ledger(node, rt, store)
	}
	return nil
}

// joinAsCaller makes this process a node that runs nothing.
func (l *lab) joinAsCaller(r *nodeRole) (_ *wagglenats.Node, _ *stage.Runtime, leave func(), _ error) {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	node, err := r.join(l.ctx, rt, true)
	return node, rt, func() {
		ctx, cancel := context.WithTimeout(l.ctx, time.Second)
		defer cancel()
		_ = node.Close(ctx)
	}, err
}
