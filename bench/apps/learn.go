package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
)

// A predictor learns lengths as a gate does, and is judged by what it expected of each request beforehand.
type predictor struct {
	name     string
	describe func(r request, h *http.Request) (class, features string)
	lengths  length.Table[struct{}]
	expected []time.Duration
}

func (p *predictor) learn(r request, h *http.Request, took time.Duration) {
	name, features := p.describe(r, h)
	job := length.Job[struct{}]{Features: length.Features{Query: features}}
	class := p.lengths.Class(name).Part(&job)
	p.expected = append(p.expected, class.Length())
	class.LearnFrom(&job, took, policy.Finished)
}

// explained returns the share of the variance of scale(length) that was expected.
func explained(took, expected []time.Duration, scale func(float64) float64) float64 {
	var sum, squares, missed float64
	for i := range took {
		x := scale(float64(took[i]))
		miss := x - scale(float64(expected[i]))
		sum, squares, missed = sum+x, squares+x*x, missed+miss*miss
	}
	return 1 - missed/(squares-sum*sum/float64(len(took)))
}

// compareClasses sends n requests of the mix one at a time, and prints how well each
// way of classing them expects the lengths of the second half.
func (d *dice) compareClasses(ctx context.Context, out io.Writer, n int) error {
	var routes httpwork.Classes
	predictors := []*predictor{
		{name: "by hand", describe: func(r request, _ *http.Request) (string, string) { return r.Route, "" }},
		{name: "paths alone", describe: func(_ request, h *http.Request) (string, string) { return routes.Of(h).Name, "" }},
		{name: "learned", describe: func(_ request, h *http.Request) (string, string) {
			return routes.Of(h).Name, httpwork.Features(h, "", httpwork.Body{Size: h.ContentLength})
		}},
	}
	client := newClient()
	defer client.CloseIdleConnections()
	deck := d.site.app.deck()
	var took []time.Duration
	for range n {
		r := d.request(pick(d, deck))
		o := send(ctx, client, d.site.addr, r, time.Now())
		if o.Fault != "" {
			return errors.New(o.Fault)
		}
		h, err := r.build(ctx, d.site.addr)
		if err != nil {
			return err
		}
		took = append(took, o.Latency)
		for _, p := range predictors {
			p.learn(r, h, o.Latency)
		}
	}
	fmt.Fprintln(out, "| Classes | How many | Variance of length explained | Of log length |\n| --- | --- | --- | --- |")
	for _, p := range predictors {
		took, expected := took[n/2:], p.expected[n/2:]
		fmt.Fprintf(out, "| %s | %d | %.1f%% | %.1f%% |\n", p.name, len(p.lengths.All()), 100*explained(took, expected, math.Abs), 100*explained(took, expected, math.Log))
	}
	for _, class := range predictors[2].lengths.All() {
		if by := class.SplitBy(); len(by) > 0 {
			fmt.Fprintf(out, "\n%s is split by %s.\n", class.Name(), strings.Join(by, ", "))
		}
	}
	return nil
}
