//go:build unix

package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestServeRefusesBadArguments(t *testing.T) {
	dir := t.TempDir()
	for want, args := range map[string][]string{
		"needs one directory":       {},
		"no such file or directory": {dir + "/nowhere"},
		`--cache-size "lots"`:       {dir, "--cache-size", "lots"},
		`--cache-size "0"`:          {dir, "--cache-size", "0"},
		"too small":                 {dir, "--cache-size", "64"},
		`--admin "99999": want`:     {dir, "--admin", "99999"},
		"--drain -1s":               {dir, "--drain", "-1s"},
	} {
		cmd := newRootCommand()
		cmd.SetArgs(append([]string{"serve", "--listen", ":0"}, args...))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	const variable, size = "WAGGLE_TEST_SERVE_DIR", 64 << 20
	if dir := os.Getenv(variable); dir != "" { // this is the server's process
		os.Args = []string{"waggle", "serve", dir, "--listen", ":0"}
		main()
		return
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(os.WriteFile(dir+"/huge", nil, 0o644))
	must(os.Truncate(dir+"/huge", size))
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	server.Env, server.Stderr = append(os.Environ(), variable+"="+dir), t.Output()
	out, err := server.StdoutPipe()
	must(err)
	must(server.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	must(err)
	url := strings.TrimPrefix(strings.TrimSpace(line), "Serving "+dir+" at ")
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("it printed %q", line)
	}

	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"huge", nil)
	must(err)
	resp, err := http.DefaultClient.Do(req)
	must(err)
	defer resp.Body.Close()
	must(server.Process.Signal(syscall.SIGTERM))
	if n, err := io.Copy(io.Discard, resp.Body); err != nil || n != size {
		t.Errorf("got %d bytes, %v", n, err)
	}
	must(server.Wait())
}
