// Command serve measures waggle serve beside http.FileServer and nginx, under
// wrk, and prints a Markdown table. It needs wrk and nginx on the PATH.
//
//	go run -C bench ./serve -plot ../docs/img/serve.svg
//	go run -C bench ./serve -clients 64 -- --cache-size 16MiB # flags for waggle serve
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// requestCount is how many requests wrk replays before it starts again.
const requestCount = 1 << 18

type experiment struct {
	work, plot             string
	clients                []int
	dirs, repeats, seconds int
	waggleFlags            []string
}

func main() {
	e := experiment{clients: []int{1, 8, 64, 256, 1024}}
	flag.StringVar(&e.work, "work", "", "keep the file set in this `directory`, for the next run (default: a temporary one)")
	flag.StringVar(&e.plot, "plot", "", "draw bandwidth and latency against clients in this SVG `file`")
	flag.IntVar(&e.dirs, "dirs", 200, "directories in the file set, of 5 MB each")
	flag.IntVar(&e.repeats, "repeats", 5, "timings of each server at each number of clients")
	flag.IntVar(&e.seconds, "seconds", 2, "length of one timing")
	flag.Func("clients", "`numbers` of connections (default 1,8,64,256,1024)", e.setClients)
	peerAddr := flag.String("fileserver", "", "only run http.FileServer at this `address`, as the peer's process")
	flag.Parse()
	e.waggleFlags = flag.Args()

	var err error
	if *peerAddr != "" {
		err = http.ListenAndServe(*peerAddr, http.FileServer(http.Dir(filepath.Join(e.work, "files"))))
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = e.run(ctx)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		os.Exit(1)
	}
}

func (e *experiment) setClients(list string) error {
	e.clients = nil
	for field := range strings.SplitSeq(list, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || n < 1 {
			return fmt.Errorf("%q is not a positive number", field)
		}
		e.clients = append(e.clients, n)
	}
	return nil
}

func (e experiment) run(ctx context.Context) (err error) {
	if min(e.dirs, e.repeats, e.seconds) < 1 {
		return errors.New("-dirs, -repeats and -seconds must be positive")
	}
	if e.plot != "" && len(e.clients) < 2 {
		return errors.New("-plot needs two or more numbers in -clients")
	}
	for _, program := range []string{"wrk", "nginx"} {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	if e.work == "" {
		temp, err := os.MkdirTemp("", "waggle-serve")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temp)
		// Started by root, nginx reads the files as another user.
		if err := os.Chmod(temp, 0o755); err != nil {
			return err
		}
		e.work = temp
	}
	if e.work, err = filepath.Abs(e.work); err != nil {
		return err
	}
	if err := writeFiles(filepath.Join(e.work, "files"), e.dirs); err != nil {
		return err
	}
	servers, err := newServers(ctx, e.work, e.waggleFlags)
	if err != nil {
		return err
	}
	points, err := e.measure(ctx, servers)
	if err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d CPUs, %d directories. Medians of %d timings of %d s.\n\n%s\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), e.dirs, e.repeats, e.seconds, markdown(servers, points))
	if e.plot == "" {
		return nil
	}
	return writePlot(e.plot, servers, points)
}

func (e experiment) measure(ctx context.Context, servers []*server) ([]point, error) {
	load, err := newLoad(e.work, drawRequests(e.dirs, requestCount))
	if err != nil {
		return nil, err
	}
	for _, s := range servers {
		if err := s.start(ctx); err != nil {
			return nil, err
		}
		defer s.stop()
		if err := s.check(ctx, e.work); err != nil {
			return nil, err
		}
		if _, err := load.run(ctx, s, 64, e.seconds); err != nil { // warms the caches
			return nil, err
		}
	}

	points := make([]point, len(e.clients))
	for i, clients := range e.clients {
		points[i] = point{clients, make([][]sample, len(servers))}
	}
	for repeat := range e.repeats {
		fmt.Fprintf(os.Stderr, "repeat %d of %d\n", repeat+1, e.repeats)
		for _, p := range points {
			for turn := range servers {
				i := (turn + repeat) % len(servers) // each goes first in turn
				got, err := load.run(ctx, servers[i], p.clients, e.seconds)
				if err != nil {
					return nil, err
				}
				p.samples[i] = append(p.samples[i], got)
			}
		}
	}
	return points, nil
}
