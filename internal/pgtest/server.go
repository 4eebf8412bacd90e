// Package pgtest runs a throwaway PostgreSQL for tests and benchmarks.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/waggle/waggle/internal/testport"
)

// ErrNotInstalled means that this machine has no PostgreSQL server.
var ErrNotInstalled = errors.New("PostgreSQL's initdb is not on PATH or in /usr/lib/postgresql; on Debian, install postgresql")

// A Server is a PostgreSQL in a temporary folder, on a free loopback port.
type Server struct {
	bin, dir string
	port     int
	password string
	owner    owner

	// The watchdog stops the server and removes its folder once its input closes,
	// which also happens if this process is killed.
	watchdog      *exec.Cmd
	watchdogInput io.Closer
}

// Start makes and starts a server, which does not wait for its disk. Settings
// are further lines of postgresql.conf.
func Start(ctx context.Context, settings ...string) (_ *Server, err error) {
	s := &Server{password: rand.Text()}
	if s.bin, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.owner, err = findOwner(); err != nil {
		return nil, err
	}
	addr, err := testport.Reserve(ctx)
	if err != nil {
		return nil, err
	}
	s.port = addr.Port
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return nil, err
	}
	if err := s.startWatchdog(context.WithoutCancel(ctx)); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	if err := s.create(ctx, settings); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL returns the address of the server's first database.
func (s *Server) URL() string { return s.url("postgres") }

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", s.password, s.port, database)
}

// Restart cuts every connection, and returns when the server takes new ones.
func (s *Server) Restart(ctx context.Context) error {
	return s.run(ctx, "pg_ctl", "restart", "-D", "data", "-l", "log", "-m", "fast")
}

// Close stops the server and removes its files.
func (s *Server) Close() error { return errors.Join(s.watchdogInput.Close(), s.watchdog.Wait()) }

func (s *Server) startWatchdog(ctx context.Context) (err error) {
	if err := s.owner.chown(s.dir); err != nil {
		return err
	}
	s.watchdog = s.command(ctx, "sh", "-c", `read -r _; "$0" stop -D data -m immediate; rm -rf "$1"`, filepath.Join(s.bin, "pg_ctl"), s.dir)
	if s.watchdogInput, err = s.watchdog.StdinPipe(); err != nil {
		return err
	}
	return s.watchdog.Start()
}

func (s *Server) create(ctx context.Context, settings []string) error {
	// The folder keeps other users from the password.
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.password), 0o644); err != nil {
		return err
	}
	if err := s.owner.chown(filepath.Join(s.dir, "password")); err != nil {
		return err
	}
	err := s.run(ctx, "initdb", "-D", "data", "-U", "postgres", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync")
	if err != nil {
		return err
	}
	config := fmt.Sprintf("listen_addresses = '127.0.0.1'\nport = %d\nunix_socket_directories = ''\nfsync = off\n%s\n", s.port, strings.Join(settings, "\n"))
	if err := os.WriteFile(filepath.Join(s.dir, "data", "postgresql.auto.conf"), []byte(config), 0o600); err != nil {
		return err
	}
	return s.run(ctx, "pg_ctl", "start", "-D", "data", "-l", "log")
}

func (s *Server) run(ctx context.Context, program string, args ...string) error {
	if out, err := s.command(ctx, filepath.Join(s.bin, program), args...).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, log)
	}
	return nil
}

func (s *Server) command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	// The developer's PGPORT and the like must not steer this server.
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "PGPASSWORD=" + s.password}, s.owner.attributes()
	return cmd
}

func findPrograms() (dir string, err error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path) // the other programs may have no links
		return filepath.Dir(path), err
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(paths) == 0 {
		return "", ErrNotInstalled
	}
	return filepath.Dir(paths[len(paths)-1]), nil
}
