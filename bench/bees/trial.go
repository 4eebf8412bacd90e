package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle/sim/bees"
	"github.com/waggle/waggle/stage"
)

// A trial is one workload played to one server.
type trial struct {
	config     bees.Config
	workload   bees.Workload
	allocation bees.Allocation
	split      [2]int // for bees.BestSplit
}

// meanSojourn measures at the client, from each request's planned time.
func (t trial) meanSojourn(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	rt, flow := t.tandem(start)
	server := httptest.NewServer(serve(flow))
	defer server.Close()
	client := server.Client()
	client.Transport.(*http.Transport).MaxIdleConnsPerHost = t.config.Requests

	var total atomic.Int64
	requests, sending := errgroup.WithContext(ctx)
	for i := 0; i < t.config.Requests && sending.Err() == nil; i++ {
		planned := start.Add(t.workload.Arrival(i))
		time.Sleep(time.Until(planned))
		requests.Go(func() error {
			err := get(sending, client, server.URL+"/"+strconv.Itoa(i))
			total.Add(int64(time.Since(planned)))
			return err
		})
	}
	err := errors.Join(requests.Wait(), rt.Close(ctx))
	return time.Duration(total.Load()) / time.Duration(t.config.Requests), err
}

// tandem returns two stages that each sleep for their part of a request.
func (t trial) tandem(start time.Time) (*stage.Runtime, stage.Flow[int, int]) {
	c, limits := stage.RuntimeConfig{Workers: t.config.Workers}, [2]int{}
	switch t.allocation {
	case bees.Dance:
		c.Dance = stage.Dance(t.config.Dance)
	case bees.BestSplit:
		limits = t.split
	}
	rt := stage.NewRuntime(c)
	subtask := func(n int) stage.Flow[int, int] {
		return stage.Shared(rt, fmt.Sprint("subtask ", n+1), stage.Each(func(_ context.Context, request int) (int, error) {
			time.Sleep(t.workload.Length(request, n, time.Since(start)))
			return request, nil
		}), stage.Config{Limit: limits[n]})
	}
	return rt, stage.Then(subtask(0), subtask(1))
}

func serve(flow stage.Flow[int, int]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := strconv.Atoi(r.URL.Path[1:])
		if err == nil {
			_, err = flow.Call(r.Context(), request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func get(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return nil
}
