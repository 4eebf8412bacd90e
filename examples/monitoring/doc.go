// Package monitoring has no code. It holds a Grafana dashboard and Prometheus
// alert rules, and tests that they match the metrics of both waggleprom and waggleotel.
package monitoring
