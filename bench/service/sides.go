package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglegin"
	"github.com/waggle/waggle/wagglehttp"
	"github.com/waggle/waggle/wagglesql"
)

// poolSize is the peers' cap on connections, and Waggle's default.
const poolSize = 32

// A side is one way to run the shop.
type side struct {
	name      string
	gated     bool // it has a gate for requests and one for the database, both with no settings
	outside   bool // calls to the partner free the slot
	spare     bool // it has the GOMAXPROCS that SpareProcs gives
	semaphore int  // how many logins and exports may run at once, or zero
}

const sideNames = "plain, plain-spare, semaphore-N, semaphore-N-spare, waggle and waggle-holding"

var peerName = regexp.MustCompile(`^(?:plain|semaphore-([1-9]\d{0,3}))(-spare)?$`)

func parseSide(name string) (side, error) {
	if name == "waggle" || name == "waggle-holding" {
		return side{name: name, gated: true, outside: name == "waggle", spare: true}, nil
	}
	parts := peerName.FindStringSubmatch(name)
	if parts == nil {
		return side{}, fmt.Errorf("%q is none of %s", name, sideNames)
	}
	size, _ := strconv.Atoi(parts[1]) // zero for plain
	return side{name: name, semaphore: size, spare: parts[2] != ""}, nil
}

func (s side) openDB(url string) (*sql.DB, error) {
	if s.gated {
		return wagglesql.Open(waggle.NewGate(waggle.Config{}), "pgx", url)
	}
	db, err := sql.Open("pgx", url)
	if err == nil {
		db.SetMaxOpenConns(poolSize)
		db.SetMaxIdleConns(poolSize)
	}
	return db, err
}

func (s side) transport() http.RoundTripper {
	transport := &http.Transport{MaxIdleConnsPerHost: 1000}
	if s.outside {
		return wagglehttp.OutsideTransport(transport)
	}
	return transport
}

// middleware returns what goes before every route, and what goes before the heavy ones.
func (s side) middleware() (all, heavy gin.HandlersChain) {
	if s.gated {
		all = append(all, wagglegin.Middleware(waggle.NewGate(waggle.Config{})))
	}
	if s.semaphore > 0 {
		slots := make(chan struct{}, s.semaphore)
		heavy = append(heavy, func(c *gin.Context) {
			slots <- struct{}{}
			defer func() { <-slots }()
			c.Next()
		})
	}
	return all, heavy
}
