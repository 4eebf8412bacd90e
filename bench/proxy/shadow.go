package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/waggle/waggle/internal/testport"
)

// measureShadow compares the proxy in shadow mode with the proxy as it is. A forecast would
// slow whichever has the turn, so one is timed afterwards, from the traffic that was kept.
func measureShadow(ctx context.Context, l lab) error {
	admin, err := testport.Reserve(ctx)
	if err = errors.Join(err, os.Chmod(l.dir, 0o755)); err != nil {
		return err
	}
	upstream, stop, err := l.start(ctx, fileServer, "")
	if err != nil {
		return err
	}
	defer stop()
	servers := []server{l.waggleProxy("shadow", "--shadow", "--admin", admin.String()), l.waggleProxy("on", "--admin", "0")}
	return l.compareRates(ctx, upstream, servers, func(name string) error {
		began := time.Now()
		forecast, err := get(ctx, "http://"+admin.String()+"/forecast", http.StatusOK)
		fmt.Printf("After %s, /forecast took %v: %.150s\n\n", name, time.Since(began).Round(time.Millisecond), forecast)
		return err
	})
}
