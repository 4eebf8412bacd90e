package wagglecaddy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/work"
)

// A Route is what a [Handler] says of some requests.
type Route struct {
	// The requests that the route is for, as in Caddy's own routes. With none, it is for all.
	MatcherSetsRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// How soon they should be answered.
	Target caddy.Duration `json:"target,omitempty"`

	// Their class, in place of one that is learned from their paths.
	Class string `json:"class,omitempty"`

	// The most of them that are ever in progress.
	Limit int `json:"limit,omitempty"`

	// The longest that one waits. It may not be more than the handler allows.
	MaxWait caddy.Duration `json:"max_wait,omitempty"`

	// How much their tardiness matters. The default is 1.
	Weight float64 `json:"weight,omitempty"`

	// They skip the gate and its limit.
	Bypass bool `json:"bypass,omitempty"`

	matchers caddyhttp.MatcherSets
	allowed  work.Route
}

const maxClassName = 256 // as much as a gate reads

func (r *Route) check() error {
	switch {
	case r.Bypass && (r.Target != 0 || r.Class != "" || r.Limit != 0 || r.MaxWait != 0 || r.Weight != 0):
		return errors.New("bypass skips the gate, so it takes no target, class, limit, max_wait or weight")
	case len(r.Class) > maxClassName:
		return fmt.Errorf("class is longer than %d bytes", maxClassName)
	case r.Weight < 0 || math.IsNaN(r.Weight) || math.IsInf(r.Weight, 0):
		return fmt.Errorf("weight %v is not a positive number", r.Weight)
	}
	return errors.Join(checkCount("limit", r.Limit), checkTime("target", r.Target), checkTime("max_wait", r.MaxWait))
}

func (r *Route) provision(ctx caddy.Context) error {
	r.allowed.MaxWait = time.Duration(r.MaxWait)
	if r.Limit > 0 {
		// A route is known by its matchers, so that its limit goes on counting after a reload.
		r.allowed.Quota = fmt.Sprintf("%x", sha256.Sum256(caddyconfig.JSON(r.MatcherSetsRaw, nil)))
	}
	loaded, err := ctx.LoadModule(r, "MatcherSetsRaw")
	if err != nil {
		return err
	}
	return r.matchers.FromInterface(loaded)
}

// routeOf returns the first route that matches r, or the zero one.
func (h *Handler) routeOf(r *http.Request) (*Route, error) {
	for i := range h.Routes {
		if matched, err := h.Routes[i].matchers.AnyMatchWithError(r); matched || err != nil {
			return &h.Routes[i], err
		}
	}
	return &noRoute, nil
}

var noRoute Route

// markProbe says whether a request skips the gate. One that the user gave a class is no health probe.
func (r *Route) markProbe(sent *http.Request) httpwork.Route {
	skip := httpwork.Route{Bypass: r.Bypass}
	if r.Class != "" {
		return skip
	}
	return skip.MarkProbe(sent)
}
