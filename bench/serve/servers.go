package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/waggle/waggle/internal/testport"
)

//go:embed nginx.conf
var nginxConfig string

// A server is one of the programs measured, in a process of its own.
type server struct {
	name    string
	command func(addr string) ([]string, error)

	addr    string
	process *exec.Cmd
}

// The order of the servers in every result.
const (
	ours = iota
	standard
	nginx
)

// newServers builds waggle, and returns the servers of work's file set.
func newServers(ctx context.Context, work string, waggleFlags []string) ([]*server, error) {
	files, waggle := filepath.Join(work, "files"), filepath.Join(work, "waggle")
	build := exec.CommandContext(ctx, "go", "build", "-o", waggle, "./cmd/waggle")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building waggle (run this in bench/): %w\n%s", err, out)
	}
	return []*server{
		ours: {name: "waggle serve", command: func(addr string) ([]string, error) {
			return append([]string{waggle, "serve", files, "--listen", addr}, waggleFlags...), nil
		}},
		standard: {name: "http.FileServer", command: func(addr string) ([]string, error) {
			self, err := os.Executable()
			return []string{self, "-work", work, "-fileserver", addr}, err
		}},
		nginx: {name: "nginx", command: func(addr string) ([]string, error) {
			config := filepath.Join(work, "nginx.conf")
			// A worker for every CPU would fight wrk for its half, and be slower.
			blanks := strings.NewReplacer("ADDR", addr, "WORKERS", fmt.Sprint(halfTheCPUs()))
			err := os.WriteFile(config, []byte(blanks.Replace(nginxConfig)), 0o644)
			return []string{"nginx", "-e", "stderr", "-p", work, "-c", config}, err
		}},
	}, nil
}

// start runs s on a free loopback port, and waits until it accepts connections.
func (s *server) start(ctx context.Context) error {
	addr, err := testport.Reserve(ctx)
	if err != nil {
		return err
	}
	s.addr = addr.String()
	args, err := s.command(s.addr)
	if err != nil {
		return err
	}
	s.process = exec.CommandContext(context.WithoutCancel(ctx), args[0], args[1:]...)
	s.process.Stderr = os.Stderr
	if err := s.process.Start(); err != nil {
		return err
	}
	for range 250 {
		var c net.Conn
		if c, err = new(net.Dialer).DialContext(ctx, "tcp", s.addr); err == nil {
			return c.Close()
		}
		time.Sleep(20 * time.Millisecond)
	}
	s.stop()
	return fmt.Errorf("%s did not start: %w", s.name, err)
}

// stop asks with SIGTERM, so that nginx takes its workers with it.
func (s *server) stop() {
	_ = s.process.Process.Signal(syscall.SIGTERM) // it may have ended already
	_ = s.process.Wait()                          // its status is the signal
}

// check makes sure that s sends the right bytes for each class of file.
func (s *server) check(ctx context.Context, work string) error {
	for class := range classShares {
		path := fileID{class: class, index: filesPerClass - 1}.path()
		want, err := os.ReadFile(filepath.Join(work, "files", path))
		if err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.addr+path, nil)
		if err != nil {
			return err
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		got, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || !bytes.Equal(got, want) {
			return fmt.Errorf("%s did not send %s: %s, %d of %d bytes", s.name, path, resp.Status, len(got), len(want))
		}
	}
	return nil
}
