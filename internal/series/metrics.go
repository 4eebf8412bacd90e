// Package series turns snapshots into a bounded set of labelled series. It
// defines each metric once, for Prometheus and OpenTelemetry alike.
package series

import (
	"time"

	"github.com/waggle/waggle"
)

// A Kind is a metric's type.
type Kind uint8

// The kinds.
const (
	Gauge Kind = iota
	Counter
	Histogram
)

// A Metric is one quantity. Every metric has the label "source" besides its own.
type Metric struct {
	Name    string // with dots, and without its prefix and unit
	Kind    Kind
	Seconds bool
	Labels  []string
	Help    string
}

// Bounds are those of a Histogram's buckets. Each is also a bound of
// [waggle.Histogram], so the counts are exact.
var Bounds = []time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute,
}

// Metrics lists them all.
var Metrics []*Metric

func count(kind Kind, name, help string, labels ...string) *Metric {
	m := &Metric{Name: name, Kind: kind, Labels: labels, Help: help}
	Metrics = append(Metrics, m)
	return m
}

func seconds(kind Kind, name, help string, labels ...string) *Metric {
	m := count(kind, name, help, labels...)
	m.Seconds = true
	return m
}

var (
	limit      = count(Gauge, "limit", "The most work that may run: a gate's limit, or a runtime's workers.")
	level      = count(Gauge, "level", "How much work runs before the rest waits. It is the limit while nothing is held back.")
	shadow     = count(Gauge, "shadow", "1 while the gate only shows the level that it would use.")
	running    = count(Gauge, "running", "Slots in use, or busy workers.")
	waiting    = count(Gauge, "waiting", "Work that waits for a slot or a stage.")
	inProgress = count(Gauge, "in_progress", "Work that was accepted and has not ended.")
	arrived    = count(Counter, "arrived", "Work that was accepted, or refused at the entrance.")
	accepted   = count(Counter, "accepted", "Work that started, or began to wait.")
	ended      = count(Counter, "ended", "Accepted work that has finished, failed or been cancelled.", "outcome")
	refused    = count(Counter, "refused", "Work that was refused for lack of capacity, at the entrance or after a wait.", "reason")
	decisions  = count(Counter, "decisions", "Changes that Waggle made to a level or to workers.")
	timing     = newTiming("")

	classLength = seconds(Gauge, "class.length", "The service time learned for a class.", "class")
	classTiming = newTiming("class.", "class")

	stageWaiting    = count(Gauge, "stage.waiting", "Operations in a stage's queue.", "stage")
	stageRunning    = count(Gauge, "stage.running", "Workers in a stage's handler.", "stage")
	stageLevel      = count(Gauge, "stage.level", "How many calls run in each partition before the rest wait.", "stage")
	stageHeldBack   = count(Gauge, "stage.held_back", "1 while a stage has work, but the idle workers are kept for others.", "stage")
	stageLength     = seconds(Gauge, "stage.length", "The time learned for one call to a stage's handler.", "stage")
	stageCohorts    = count(Counter, "stage.cohorts", "Cohorts that a stage has run.", "stage")
	stageOperations = count(Counter, "stage.operations", "Operations in those cohorts.", "stage")
	stageEnded      = count(Counter, "stage.ended", "Operations that a stage has finished, or that failed there.", "stage", "outcome")
	stageWait       = seconds(Counter, "stage.wait", "Time that operations have spent in a stage's queue.", "stage")
	stageBusy       = seconds(Counter, "stage.busy", "Time that workers have spent in a stage's handler.", "stage")
)

type timingMetrics struct{ latency, wait, late, tardiness *Metric }

func newTiming(prefix string, labels ...string) timingMetrics {
	return timingMetrics{
		seconds(Histogram, prefix+"latency", "Time from arrival to outcome.", labels...),
		seconds(Counter, prefix+"wait", "Time that work spent waiting, counted when it ends.", labels...),
		count(Counter, prefix+"late", "Work that ended after its target.", labels...),
		seconds(Counter, prefix+"tardiness", "Time by which work ended after its target.", labels...),
	}
}

// A Point is one series' present value.
type Point struct {
	*Metric
	LabelValues []string
	Value       float64
	Histogram   waggle.Histogram
}

type points []Point

func (p *points) add(m *Metric, value float64, labels ...string) {
	*p = append(*p, Point{Metric: m, LabelValues: labels, Value: value})
}

func (p *points) addSource(s *waggle.Stats) {
	p.add(limit, float64(s.Limit))
	p.add(level, float64(s.Level))
	p.add(shadow, oneIf(s.Shadow))
	p.add(running, float64(s.Running))
	p.add(waiting, float64(s.Waiting))
	p.add(inProgress, float64(s.InProgress))
	p.add(arrived, float64(s.Arrived))
	p.add(accepted, float64(s.Accepted))
	p.add(ended, float64(s.Finished), "finished")
	p.add(ended, float64(s.Failed), "failed")
	p.add(ended, float64(s.Cancelled), "cancelled")
	for reason, n := range s.Refused.All() {
		p.add(refused, float64(n), reason)
	}
	var made uint64
	if n := len(s.Decisions); n > 0 {
		made = s.Decisions[n-1].Seq
	}
	p.add(decisions, float64(made))
	p.addTiming(timing, s.Timing)
}

func (p *points) addTiming(m timingMetrics, t waggle.Timing, labels ...string) {
	*p = append(*p, Point{Metric: m.latency, LabelValues: labels, Histogram: t.Latency})
	p.add(m.wait, t.WaitSeconds, labels...)
	p.add(m.late, float64(t.Late), labels...)
	p.add(m.tardiness, t.TardySeconds, labels...)
}

func (p *points) addStage(label string, s *waggle.StageStats) {
	p.add(stageWaiting, float64(s.Waiting), label)
	p.add(stageRunning, float64(s.Running), label)
	p.add(stageLevel, float64(s.Level), label)
	p.add(stageHeldBack, oneIf(s.HeldBack), label)
	p.add(stageLength, s.Length.Seconds(), label)
	p.add(stageCohorts, float64(s.Cohorts), label)
	p.add(stageOperations, float64(s.Operations), label)
	p.add(stageEnded, float64(s.Finished), label, "finished")
	p.add(stageEnded, float64(s.Failed), label, "failed")
	p.add(stageWait, s.WaitSeconds, label)
	p.add(stageBusy, s.BusySeconds, label)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
