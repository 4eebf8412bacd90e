package main

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/waggle/waggle/cmd/waggle/internal/proxy"
)

func upstreamMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("waggle_proxy_"+name, help, append([]string{"upstream"}, labels...), nil)
}

var (
	proxyResponses   = upstreamMetric("responses_total", "Requests that have ended, by the last upstream that was tried, if any, and the client's status.", "code")
	upstreamUp       = upstreamMetric("upstream_up", "Whether the upstream gets its share of requests.")
	upstreamInFlight = upstreamMetric("upstream_in_flight", "Requests that hold a slot at the upstream.")
	upstreamCapacity = upstreamMetric("upstream_capacity", "How many requests the upstream serves at full speed, or 0 until a crowd has shown that.")
	upstreamFailures = upstreamMetric("upstream_failures_total", "The upstream's answers of 5xx, its broken answers, and failures to connect to it.")
)

// upstreamMetrics reads the proxy's counts at each scrape, so an upstream that has gone leaves no series.
type upstreamMetrics struct{ server *proxy.Server }

func (upstreamMetrics) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{proxyResponses, upstreamUp, upstreamInFlight, upstreamCapacity, upstreamFailures} {
		to <- desc
	}
}

func (m upstreamMetrics) Collect(to chan<- prometheus.Metric) {
	responses := func(name string, counts map[int]uint64) {
		for status, n := range counts {
			to <- prometheus.MustNewConstMetric(proxyResponses, prometheus.CounterValue, float64(n), name, strconv.Itoa(status))
		}
	}
	all, unsent := m.server.Upstreams()
	responses("", unsent)
	for _, u := range all {
		name, up := strings.ToValidUTF8(u.Name, "\uFFFD"), 0.0 // a socket's path can be any bytes
		if u.Up {
			up = 1
		}
		responses(name, u.Responses)
		to <- prometheus.MustNewConstMetric(upstreamUp, prometheus.GaugeValue, up, name)
		to <- prometheus.MustNewConstMetric(upstreamInFlight, prometheus.GaugeValue, float64(u.InFlight), name)
		to <- prometheus.MustNewConstMetric(upstreamCapacity, prometheus.GaugeValue, u.Capacity, name)
		to <- prometheus.MustNewConstMetric(upstreamFailures, prometheus.CounterValue, float64(u.Failures), name)
	}
}
