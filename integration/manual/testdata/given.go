// Package given is what the manual's fragments of Go take for granted: their
// imports, and what they use of the reader's own program.
package given

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglegrpc"
	"github.com/waggle/waggle/wagglehttp"
	"github.com/waggle/waggle/wagglenats"
	"github.com/waggle/waggle/waggleotel"
	"github.com/waggle/waggle/wagglepgx"
	"github.com/waggle/waggle/waggleprom"
	"github.com/waggle/waggle/wagglesql"
)

var (
	ctx  context.Context
	db   *sql.DB
	gate *waggle.Gate
	mux  *http.ServeMux
	node *wagglenats.Node

	account, addr, url string
	body               []byte
	connector          driver.Connector
	disk               stage.Flow[string, []byte]
	letter             Letter
	sendMail           stage.Flow[wagglenats.Job[Letter], struct{}]
	weeks              []int

	addUp               func(week int)
	newOrderBook        func(stage.Partition) stage.Handler[Order, Receipt]
	search, callPartner func(context.Context) error
)

type Order struct{}

func (Order) SKU() string

type Receipt struct{}

type Letter struct{}
