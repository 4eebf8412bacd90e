// Package given is what the manual's fragments of Go take for granted: their
// imports, and what they use of the reader's own program.
package given

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/integration/recipes/shoppgx"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglechi"
	"github.com/waggle/waggle/waggleconnect"
	"github.com/waggle/waggle/waggleecho"
	"github.com/waggle/waggle/wagglegin"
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
	bodies             iter.Seq[[]byte]
	checkout           stage.Flow[[]byte, Receipt]
	connector          driver.Connector
	credentials        grpc.DialOption
	disk               stage.Flow[string, []byte]
	letter             Letter
	sendMail           stage.Flow[wagglenats.Job[Letter], struct{}]
	weeks              []int

	addUp               func(week int)
	customerOf          func(body []byte) string
	deadLetter          func(context.Context, Order, error) error
	newOrderBook        func(stage.Partition) stage.Handler[Order, Receipt]
	search, callPartner func(context.Context) error
)

type Order struct{}

func (Order) SKU() string

type Receipt struct{}

type Letter struct{}
