package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/load"
)

// A kind is one thing that an application's users do.
type kind struct {
	name  string
	share int    // of 100 requests
	route string // as a ServeMux pattern, with its method
	query string // a parameter that tells it from another kind on the same route
	// want is in every successful answer: in the page, or for a form in the
	// address that it redirects to. An error or a login page can have status 200.
	want      string
	static    bool // a file, which HAProxy lets past its queue
	anonymous bool
	url       func(*dice) string
	form      func(*dice) url.Values
}

func at(path string) func(*dice) string { return func(*dice) string { return path } }

// A request is a planned request, with what a browser would add to it.
type request struct {
	load.Request
	cookie, want string
}

func (d *dice) request(k kind) request {
	method, _, _ := strings.Cut(k.route, " ")
	r := request{Request: load.Request{Route: k.name, Method: method, Path: k.url(d)}, want: k.want}
	var user session
	if !k.anonymous && !k.static {
		user = pick(d, d.site.sessions)
	}
	r.cookie = user.cookie
	if method == http.MethodPost {
		form := k.form(d)
		if user.tokenField != "" {
			form.Set(user.tokenField, user.token)
		}
		r.Body = form.Encode()
	}
	return r
}

// deck holds each kind as many times as its share.
func (a app) deck() []kind {
	var deck []kind
	for _, k := range a.kinds {
		for range k.share {
			deck = append(deck, k)
		}
	}
	return deck
}

// A shape is a steady share of capacity, or bursts.
type shape float64

const bursts shape = 0

func parseShape(s string) (shape, error) {
	if s == "bursts" {
		return bursts, nil
	}
	if share, err := strconv.ParseFloat(s, 64); err == nil && share > 0 && share <= 4 {
		return shape(share), nil
	}
	return 0, fmt.Errorf("%q is neither bursts nor a share of capacity above 0 and up to 4, such as 0.8", s)
}

func (s shape) String() string {
	if s == bursts {
		return "bursts"
	}
	return fmt.Sprint(float64(s))
}

func (s shape) phases(capacity float64) []load.Phase {
	if s != bursts {
		return []load.Phase{{Duration: time.Minute, Rate: float64(s) * capacity}}
	}
	// The burst comes early in its 10 s, so that its backlog meets the traffic that follows.
	return []load.Phase{
		{Duration: 2 * time.Second, Rate: capacity / 2},
		{Duration: 2 * time.Second, Rate: capacity * 2},
		{Duration: 6 * time.Second, Rate: capacity / 2},
	}
}

// traffic plans a run of Poisson arrivals.
func (d *dice) traffic(c calibration, s shape, duration time.Duration) []request {
	deck := d.site.app.deck()
	var requests []request
	for _, when := range load.Arrivals(d.Rand, s.phases(c.Capacity), duration) {
		r := d.request(pick(d, deck))
		r.At, r.Target = when, c.target(r.Route)
		requests = append(requests, r)
	}
	return requests
}
