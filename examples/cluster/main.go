// Cluster is a shop's checkout, whose stages run wherever its flags say. In one process:
//
//	go run ./examples/cluster -db /tmp/shop.db -listen 127.0.0.1:8080
//	curl -d '{"reference": "a1", "sku": 7, "quantity": 2}' 127.0.0.1:8080/checkout
//
// And in three, of which the first embeds the NATS server:
//
//	go run ./examples/cluster -db /tmp/shop.db -runs parse -port 4222 -listen 127.0.0.1:8080
//	go run ./examples/cluster -db /tmp/shop.db -runs stock -url nats://127.0.0.1:4222
//	go run ./examples/cluster -db /tmp/shop.db -runs save -url nats://127.0.0.1:4222
//
// Start another that runs stock, and it takes half of the products. Stop or kill
// either, and the other takes them all.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

func main() {
	var c wagglenats.Config
	flag.StringVar(&c.URL, "url", "", "the NATS servers to join (default: embed one)")
	flag.IntVar(&c.Port, "port", 0, "the embedded server's port (default: a free one)")
	flag.Func("runs", "the `stages` to run here, of parse,stock,save (default: all)", func(names string) error {
		c.Runs = strings.Split(names, ",")
		return nil
	})
	path := flag.String("db", "shop.db", "the SQLite `file` that all the processes share")
	listen := flag.String("listen", "", "the `address` at which to take orders (default: take none)")
	flag.Parse()
	if err := run(c, *path, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(c wagglenats.Config, path, listen string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := openStore(ctx, path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer db.Close()
	node, err := wagglenats.Join(ctx, stage.NewRuntime(stage.RuntimeConfig{}), c)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: routes(checkout(node, db).Call), ReadHeaderTimeout: 10 * time.Second}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		err = errors.Join(err, web.Shutdown(ctx), node.Close(ctx))
	}()
	fmt.Println("joined", node.URL())

	if listen != "" {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
		if err != nil {
			return err
		}
		fmt.Printf("taking orders at http://%s/checkout\n", l.Addr())
		go func() { _ = web.Serve(l) }()
	}
	<-ctx.Done()
	return nil
}

func routes(checkout func(context.Context, []byte) (Receipt, error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /checkout", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch receipt, err := checkout(r.Context(), body); {
		case errors.Is(err, errBadOrder): // whichever process it came from
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, errSoldOut):
			http.Error(w, err.Error(), http.StatusConflict)
		case neverRan(err):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case err != nil: // the order may have been placed, so the client must not just repeat it
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(receipt)
		}
	})
	return mux
}

// neverRan reports whether a checkout was refused before any stage had run it.
func neverRan(err error) bool {
	refused := errors.Is(err, waggle.ErrOverloaded) || errors.Is(err, wagglenats.ErrNoNode) || errors.Is(err, stage.ErrClosed)
	return refused && !errors.Is(err, stage.ErrOutcomeUnknown)
}
