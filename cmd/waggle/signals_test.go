//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
)

// forEachStopSignal runs test with each signal that a child process would not ignore.
func forEachStopSignal(t *testing.T, test func(*testing.T, syscall.Signal)) {
	for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(stop.String(), func(t *testing.T) {
			if signal.Ignored(stop) {
				t.Skip("the signal is ignored, as in a script's background job")
			}
			test(t, stop)
		})
	}
}

func wantEndedBy(t *testing.T, cmd *exec.Cmd, stop syscall.Signal) {
	t.Helper()
	if err := cmd.Process.Signal(stop); err != nil {
		t.Fatal(err)
	}
	err := cmd.Wait()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != stop {
		t.Errorf("it ended with %v, not by the signal", err)
	}
}

func TestASignalEndsAReplayThatWaitsForInput(t *testing.T) {
	forEachStopSignal(t, func(t *testing.T, stop syscall.Signal) {
		cmd := waggleProcess(t, "sim replay")
		in, _ := cmd.StdinPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		for range 4 { // more than a pipe holds, so it has begun to read
			if _, err := io.WriteString(in, simLog("other")); err != nil {
				t.Fatal(err)
			}
		}
		wantEndedBy(t, cmd, stop)
	})
}

func TestASignalEndsTheDemoOnceItHasRemovedItsFiles(t *testing.T) {
	forEachStopSignal(t, func(t *testing.T, stop syscall.Signal) {
		dir := t.TempDir()
		cmd := waggleProcess(t, "demo")
		cmd.Env = append(cmd.Env, "TMPDIR="+dir)
		progress, _ := cmd.StderrPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		line, _ := bufio.NewReader(progress).ReadString('\n')
		if files, _ := os.ReadDir(dir); len(files) == 0 {
			t.Errorf("it has no files after %q", line)
		}
		wantEndedBy(t, cmd, stop)
		if files, _ := os.ReadDir(dir); len(files) > 0 {
			t.Errorf("it left %v", files)
		}
	})
}
