package demo

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/waggle/waggle/cmd/waggle/internal/shop"
	"github.com/waggle/waggle/internal/load"
)

// mix is how many of every blockSize requests go to each route.
var mix = []struct {
	route string
	count int
}{
	{shop.RouteProduct, 85},
	{shop.RouteCheckout, 5},
	{shop.RouteSearch, 9},
	{shop.RouteReport, 1},
}

const blockSize = 100

// Loads, as shares of plain Go's capacity.
const (
	baseLoad  = 0.5
	burstLoad = 2.0
)

// A round is one second of base load, a burst of one second, and three more of base load.
const roundLength = 5 * time.Second

// traffic returns the requests of one round, for a shop that can serve capacity a second.
func traffic(c Config, round int, capacity float64) []load.Request {
	base, burst := baseLoad*capacity, burstLoad*capacity
	if c.Steady {
		burst = base
	}
	return plan(c, round, []load.Phase{
		{Duration: time.Second, Rate: base},
		{Duration: time.Second, Rate: burst},
		{Duration: 3 * time.Second, Rate: base},
	}, min(roundLength, c.Duration-time.Duration(round)*roundLength))
}

// plan returns a round's requests, which go through the phases until end.
func plan(c Config, round int, phases []load.Phase, end time.Duration) []load.Request {
	random := rand.New(rand.NewPCG(c.Seed, uint64(round)))
	times := load.Arrivals(random, phases, end)
	requests := drawRequests(random, c.Shop, len(times))
	for i, at := range times {
		requests[i].At = at
	}
	return requests
}

// drawRequests returns n requests, in shuffled blocks that each hold the exact mix.
func drawRequests(random *rand.Rand, size shop.Size, n int) []load.Request {
	var counts []int
	for _, share := range mix {
		counts = append(counts, share.count)
	}
	next := load.Mix(random, counts)
	requests := make([]load.Request, n)
	for i := range requests {
		requests[i] = request(random, size, mix[next()].route)
	}
	return requests
}

// anySide begins each order's reference, until a side puts its own mark there. The
// sides of plain Go get the same orders and share a database, which takes a reference once.
const anySide = "side?-"

func request(random *rand.Rand, size shop.Size, route string) load.Request {
	r := load.Request{Route: route, Target: shop.Targets[route], Method: http.MethodGet}
	switch route {
	case shop.RouteProduct:
		r.Path = fmt.Sprint("/products/", random.IntN(size.Products))
	case shop.RouteSearch:
		r.Path = "/search?q=" + shop.Words[random.IntN(len(shop.Words))]
	case shop.RouteReport:
		r.Path = "/report"
	case shop.RouteCheckout:
		order := shop.Order{Reference: fmt.Sprintf("%s%016x", anySide, random.Uint64()), SKU: random.IntN(size.Products), Quantity: 1 + random.IntN(3)}
		body, _ := json.Marshal(order) // strings and numbers always encode
		r.Method, r.Path, r.Body = http.MethodPost, "/checkout", string(body)
	}
	return r
}
