//go:build unix

package main

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/testport"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func freeAddress(t *testing.T) string { return must(testport.Reserve(t.Context())).String() }

func writeText(path, text string) { must(0, os.WriteFile(path, []byte(text), 0o600)) }

// A process is a server that a test has started, and what it has said.
type process struct {
	*exec.Cmd
	t    *testing.T
	mu   sync.Mutex
	said bytes.Buffer
}

// launch starts cmd, which the end of its context stops with its workers.
func launch(t *testing.T, cmd *exec.Cmd) *process {
	p := &process{Cmd: cmd, t: t}
	cmd.Stdout, cmd.Stderr = p, p
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	must(0, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // it was killed, or has been waited for
			t.Logf("%s said:\n%.3000s", cmd, p.text())
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.said.Write(text)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.said.String()
}

func (p *process) awaitWords(words string, times int) {
	p.t.Helper()
	eventually(p.t, words, func() bool { return strings.Count(p.text(), words) >= times })
}

func (p *process) signal(s syscall.Signal) { must(0, p.Process.Signal(s)) }

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %q", what)
		}
	}
}

// ask returns the status and the body of the answer, or the error. A header is a name and then a value.
func ask(t *testing.T, client *http.Client, method, url, body string, header ...string) string {
	r := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	r.GetBody = nil // so that the client repeats nothing
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	res, err := client.Do(r)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return err.Error()
	}
	return res.Status[:4] + string(text)
}

var noKeepAlives = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func get(t *testing.T, url string) string { return ask(t, noKeepAlives, http.MethodGet, url, "") }
