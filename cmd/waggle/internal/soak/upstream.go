package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// idleTimeout is short, so that the proxy often meets a closed connection.
const idleTimeout = 500 * time.Millisecond

// An upstream is an application on a port of its own.
type upstream struct {
	workers backend
	posts   *ledger
	addr    string

	mu  sync.Mutex // held through an outage
	web *http.Server
}

func (u *upstream) start(ctx context.Context) error {
	l, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", u.addr)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: u, IdleTimeout: idleTimeout, ErrorLog: log.New(io.Discard, "", 0)}
	u.web = web
	go func() { _ = web.Serve(l) }() // until it is closed
	return nil
}

// restart cuts every connection, as a crash does.
func (u *upstream) restart(ctx context.Context, down time.Duration) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.web.Close()
	sleep(ctx, down)
	return u.start(ctx)
}

// content is the body that belongs to one request, and to no other.
func content(id, size int) string {
	word := fmt.Sprintf("%15d\n", id)
	return strings.Repeat(word, size/len(word))
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	number := func(name string) int {
		n, _ := strconv.Atoi(query.Get(name)) // the soak's own client wrote it
		return n
	}
	id, flaw := number("id"), fault(number("fault"))
	body := content(id, number("size"))
	if r.Method == http.MethodPost {
		u.posts.add(id)
		echo, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		body = string(echo)
	}
	if !u.workers.work(r.Context(), time.Duration(number("length"))) {
		panic(http.ErrAbortHandler)
	}
	switch query.Get("form") {
	case "sized":
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	case "events":
		w.Header().Set("Content-Type", "text/event-stream")
	case "tunnel":
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: soak\r\n\r\n", body)
		}
		return
	}
	if flaw == none {
		fmt.Fprint(w, body)
		return
	}
	if id%2 == 0 { // the fault comes in mid-body
		fmt.Fprint(w, body[:len(body)/2])
		w.(http.Flusher).Flush()
	}
	if flaw == stalls {
		<-r.Context().Done()
	}
	panic("a bug in the application")
}
