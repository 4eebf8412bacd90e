// Service is a small shop, set up as Waggle should be in production: a gate for its
// requests and one for its database, a partner that holds no slot, metrics, and a
// shutdown that finishes what has begun. It needs an empty PostgreSQL database.
//
//	go run ./examples/service -db postgres://localhost/shop -partner http://localhost:9000
//	curl localhost:8080/products/1
//
// The partner answers GET /rates?grams=N with {"cents": N}. Metrics are at
// localhost:9090/metrics, and the dashboard is at localhost:9090/.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/wagglehttp"
	"github.com/waggle/waggle/waggleprom"
	"github.com/waggle/waggle/wagglesql"

	_ "github.com/jackc/pgx/v5/stdlib"
)

// shutdownGrace is within the 30 s that Kubernetes gives by default.
const shutdownGrace = 25 * time.Second

func main() {
	waggle.SpareProcs() // bcrypt keeps a core busy, and cannot call Yield
	gin.SetMode(gin.ReleaseMode)

	dsn := flag.String("db", "", "the database's `URL`")
	partner := flag.String("partner", "", "the `URL` of the partner that quotes for shipping")
	listen := flag.String("listen", "localhost:8080", "the shop's `address`")
	admin := flag.String("admin", "localhost:9090", "the `address` of the metrics and the dashboard")
	flag.Parse()
	if *dsn == "" || *partner == "" {
		log.Fatal("both -db and -partner are needed")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	if err := run(ctx, *dsn, *partner, mustListen(ctx, *listen), mustListen(ctx, *admin)); err != nil {
		log.Fatal(err)
	}
}

func mustListen(ctx context.Context, address string) net.Listener {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	return l
}

// run serves until ctx ends, and then finishes the requests that it has accepted.
func run(ctx context.Context, dsn, partnerURL string, public, admin net.Listener) error {
	webGate := waggle.NewGate(waggle.Config{Name: "web", Logger: slog.Default()})
	dbGate := waggle.NewGate(waggle.Config{Name: "db", Logger: slog.Default()})

	pool, err := wagglesql.Open(dbGate, "pgx", dsn)
	if err != nil {
		return err
	}
	defer pool.Close()
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}))
	if err != nil {
		return err
	}
	if err := createTables(db.WithContext(ctx)); err != nil {
		return err
	}

	partner := &http.Client{Transport: wagglehttp.OutsideTransport(nil), Timeout: 5 * time.Second}
	defer partner.CloseIdleConnections()
	s := &shop{db: db, partner: partner, partnerURL: partnerURL}

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(waggleprom.NewCollector(webGate, dbGate), waggleprom.NewDBStatsCollector(pool, "shop"))
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("/", dashboard.Handler(dashboard.Record(ctx, webGate), dashboard.Record(ctx, dbGate)))

	// The admin server has no gate, so it answers under any load, and it lasts through the shutdown.
	publicServer := &http.Server{Handler: s.router(webGate), ReadHeaderTimeout: 10 * time.Second}
	adminServer := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer adminServer.Close()
	failed := make(chan error, 2)
	go func() { failed <- publicServer.Serve(public) }()
	go func() { failed <- adminServer.Serve(admin) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// Shutdown also waits for the requests that are queued at the gate. Gates need no closing.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	return errors.Join(err, publicServer.Shutdown(ctx))
}
