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

// A note is an Entry that is put in words each time it is read.
type note struct {
	seq   uint64
	at    time.Time
	stage string
	text  func() string
}

func (n note) entry() Entry { return Entry{n.seq, n.at, n.stage, n.text()} }

// keptEntries is how many decisions a Journal remembers.
const keptEntries = 64

// A Journal keeps a source's latest decisions, and logs them. It may be used
// under the source's lock: a goroutine of its own, which ends when all is
// written, waits for the logger.
type Journal[D ~Entry] struct {
	Source string
	Logger *slog.Logger // nil for none

	mu      sync.Mutex
	latest  []note
	made    uint64 // how many there have been
	logged  uint64
	logging bool
}

// Add notes a decision.
func (j *Journal[D]) Add(at time.Time, stage, text string) {
	j.AddChanging(at, stage, func() string { return text })
}

// AddChanging notes a decision that quotes a name, which may later have to be hidden.
func (j *Journal[D]) AddChanging(at time.Time, stage string, text func() string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.made++
	if len(j.latest) == keptEntries {
		j.latest = slices.Delete(j.latest, 0, 1)
	}
	j.latest = append(j.latest, note{j.made, at, stage, text})
	if j.Logger != nil && !j.logging {
		j.logging = true
		go j.log()
	}
}

// Latest returns the decisions that are kept, oldest first.
func (j *Journal[D]) Latest() []D {
	j.mu.Lock()
	notes := slices.Clone(j.latest)
	j.mu.Unlock()
	decisions := slices.Grow([]D(nil), len(notes))
	for _, n := range notes {
		decisions = append(decisions, D(n.entry()))
	}
	return decisions
}

func (j *Journal[D]) log() {
	for n, ok := j.nextToLog(); ok; n, ok = j.nextToLog() {
		e := n.entry()
		attrs := []any{"decision", e.Text, "seq", e.Seq, "name", j.Source}
		if e.Stage != "" {
			attrs = append(attrs, "stage", e.Stage)
		}
		j.Logger.Info("waggle decided", attrs...)
	}
}

// nextToLog passes over what a slow logger has let fall out of the journal.
func (j *Journal[D]) nextToLog() (n note, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.logging = j.logged < j.made; j.logging {
		n = j.latest[max(len(j.latest)-int(j.made-j.logged), 0)]
		j.logged = n.seq
	}
	return n, j.logging
}
