package watch

import (
	"log/slog"
	"slices"
	"sync"
	"time"
)

// An Entry is a waggle.Decision.
type Entry = struct {
	Seq   uint64
	Time  time.Time
	Stage string
	Text  string
}

// keptEntries is how many decisions a Journal remembers.
const keptEntries = 64

// A Journal keeps a source's latest decisions, and logs them. It may be used
// under the source's lock: a goroutine of its own, which ends when all is
// written, waits for the logger.
type Journal[D ~Entry] struct {
	Source string
	Logger *slog.Logger // nil for none

	mu      sync.Mutex
	latest  []D
	made    uint64 // how many there have been
	logged  uint64
	logging bool
}

// Add notes a decision.
func (j *Journal[D]) Add(at time.Time, stage, text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.made++
	if len(j.latest) == keptEntries {
		j.latest = slices.Delete(j.latest, 0, 1)
	}
	j.latest = append(j.latest, D(Entry{j.made, at, stage, text}))
	if j.Logger != nil && !j.logging {
		j.logging = true
		go j.log()
	}
}

// Latest returns the decisions that are kept, oldest first.
func (j *Journal[D]) Latest() []D {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.latest)
}

func (j *Journal[D]) log() {
	for e, ok := j.nextToLog(); ok; e, ok = j.nextToLog() {
		attrs := []any{"decision", e.Text, "seq", e.Seq, "name", j.Source}
		if e.Stage != "" {
			attrs = append(attrs, "stage", e.Stage)
		}
		j.Logger.Info("waggle decided", attrs...)
	}
}

// nextToLog passes over what a slow logger has let fall out of the journal.
func (j *Journal[D]) nextToLog() (e Entry, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.logging = j.logged < j.made; j.logging {
		e = Entry(j.latest[max(len(j.latest)-int(j.made-j.logged), 0)])
		j.logged = e.Seq
	}
	return e, j.logging
}
