package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/waggle/waggle/internal/testport"
)

//go:embed setup
var setup embed.FS

// nobody runs the applications when the bench runs as root, which they refuse.
const nobody = 65534

// A lab is a scratch directory and the servers that run in it.
type lab struct {
	dir   string // logs and results, which are kept
	state string // the application's files, which are not
	stops []func()
}

func newLab(parent, name string) (*lab, error) {
	dir, err := os.MkdirTemp(parent, "waggle-"+name+"-")
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	return &lab{dir: dir, state: filepath.Join(dir, "state")}, os.Chmod(dir, 0o755)
}

// stop ends the application's servers, the latest first.
func (l *lab) stop() {
	for _, stop := range slices.Backward(l.stops) {
		stop()
	}
	l.stops = nil
}

func (l *lab) close() {
	l.stop()
	os.RemoveAll(l.state)
}

func (l *lab) path(name string) string { return filepath.Join(l.state, name) }

// A need is a program or file, and the package that has it.
type need struct{ file, pkg string }

// find resolves a program's name or a file's pattern, or returns "".
func find(file string) string {
	if path, err := exec.LookPath(file); err == nil {
		return path
	}
	if !filepath.IsAbs(file) {
		file = "/usr/sbin/" + file // which Debian leaves out of a user's PATH
	}
	if paths, _ := filepath.Glob(file); len(paths) > 0 {
		return paths[len(paths)-1]
	}
	return ""
}

func require(needs []need) error {
	var missing []string
	for _, n := range needs {
		if find(n.file) == "" {
			missing = append(missing, fmt.Sprintf("%s (for %s)", n.pkg, n.file))
		}
	}
	if missing != nil {
		return fmt.Errorf("install these packages, from Debian unless it says otherwise: %s", strings.Join(missing, ", "))
	}
	return nil
}

// install copies a file of setup/ into the state, with {{STATE}}, {{CORES}} and {{ADDR}} filled in.
func (l *lab) install(name, to, addr string) error {
	text, err := setup.ReadFile("setup/" + name)
	if err != nil {
		return err
	}
	host, port, _ := strings.Cut(addr, ":")
	return l.write(to, []byte(strings.NewReplacer("{{STATE}}", l.state, "{{CORES}}", strconv.Itoa(runtime.NumCPU()),
		"{{ADDR}}", addr, "{{HOST}}", host, "{{PORT}}", port).Replace(string(text))))
}

func (l *lab) write(name string, data []byte) error {
	if err := os.WriteFile(l.path(name), data, 0o600); err != nil || os.Geteuid() != 0 {
		return err
	}
	return os.Chown(l.path(name), nobody, nobody)
}

// own gives the state to the applications' user alone, since its database has no password.
func (l *lab) own(ctx context.Context) error {
	if err := os.Chmod(l.state, 0o700); err != nil || os.Geteuid() != 0 {
		return err
	}
	return finish(exec.CommandContext(ctx, "chown", "-hR", fmt.Sprintf("%d:%d", nobody, nobody), l.state))
}

// command prepares a program of the application's, which inherits none of our environment but PATH.
func (l *lab) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	c := exec.CommandContext(ctx, find(program), args...)
	c.Dir = l.state
	c.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.state, "TMPDIR=" + l.path("tmp"), "LANG=C.UTF-8"}
	if os.Geteuid() == 0 {
		c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return c
}

// finish runs the commands in turn, and reports the output of one that fails.
func finish(commands ...*exec.Cmd) error {
	for _, c := range commands {
		if out, err := c.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", c, err, out)
		}
	}
	return nil
}

func freeAddress(ctx context.Context) (string, error) {
	free, err := testport.Reserve(ctx)
	if err != nil {
		return "", err
	}
	return free.String(), nil
}

// serve starts one of the application's servers, which runs until the lab stops.
func (l *lab) serve(ctx context.Context, name string, c *exec.Cmd, network, addr string) error {
	stop, err := l.start(ctx, name, c, network, addr)
	if err == nil {
		l.stops = append(l.stops, stop)
	}
	return err
}

// start runs a server with its output in name.log, and waits until it accepts connections.
func (l *lab) start(ctx context.Context, name string, c *exec.Cmd, network, addr string) (stop func(), _ error) {
	output, err := os.Create(filepath.Join(l.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	c.Stdout, c.Stderr = output, output
	// SIGTERM lets a server take its workers with it, and a database close its files.
	c.Cancel = func() error { return c.Process.Signal(syscall.SIGTERM) }
	if err := c.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	exited := make(chan struct{})
	go func() {
		_ = c.Wait() // the log says why
		close(exited)
	}()
	stop = func() {
		defer time.AfterFunc(time.Minute, func() { _ = c.Process.Kill() }).Stop()
		_ = c.Cancel()
		<-exited
	}
	for limit := time.After(5 * time.Minute); ; {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			conn.Close()
			return stop, nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-limit:
		}
		stop()
		return nil, errors.Join(ctx.Err(), fmt.Errorf("%s did not start: see %s", name, output.Name()))
	}
}
