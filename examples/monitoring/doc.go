// Package monitoring has no code. It holds a Grafana dashboard and Prometheus
// alert rules for waggleprom's metrics, and the tests that keep them in step.
package monitoring
