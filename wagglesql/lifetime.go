package wagglesql

import "time"

// A checkout is database/sql's giving a handle to a caller.
type checkout struct {
	at       time.Time
	age      time.Duration // the handle's
	expiries int64         // handles closed so far for SetConnMaxLifetime
}

// A lifetime is what is known of the user's SetConnMaxLifetime.
type lifetime struct {
	expiries int64
	atLeast  time.Duration // database/sql has given out a handle this old
	atMost   time.Duration // the oldest handle closed since expiries last rose
}

func (l *lifetime) learn(c checkout) {
	if c.expiries > l.expiries && l.atMost > 0 { // the user may have lowered it
		l.atLeast, l.atMost = min(l.atLeast, l.atMost), 0
	}
	l.expiries = max(l.expiries, c.expiries)
	l.atLeast = max(l.atLeast, c.age)
}

func (l *lifetime) handleClosed(age time.Duration) { l.atMost = max(l.atMost, age) }

// excludes reports whether a session of that age may be too old. It never does
// unless a lifetime is set, because a session may be a whole database in memory.
func (l *lifetime) excludes(age time.Duration) bool { return l.expiries > 0 && age > l.atLeast }
