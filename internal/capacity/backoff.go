package capacity

import "time"

// A backoff is a wait that grows eightfold while it is often needed.
type backoff struct{ last, until time.Duration }

func (b *backoff) wait(least, now time.Duration) {
	const most = 5 * time.Minute
	if now > b.until+most {
		b.last = 0
	}
	b.last = min(max(8*b.last, least), most)
	b.until = now + b.last
}
