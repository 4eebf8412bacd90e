package capacity

import "time"

// A throughput is how much work gets done, in baselines finished for each unit of time.
type throughput struct {
	recent, usual float64
	age           time.Duration
}

// How far back each figure of a throughput looks.
const recentSpan, usualSpan = 250 * time.Millisecond, 10 * time.Second

func (m *throughput) add(done float64, over time.Duration, slowed bool) {
	rate := done / float64(over)
	m.age = min(m.age+over, usualSpan)
	m.recent += (rate - m.recent) * min(float64(over)/float64(min(m.age, recentSpan)), 1)
	if slowed {
		rate *= costlyBelow
	} else {
		rate *= 1.2 // it had room to spare
	}
	m.usual += (rate - m.usual) * min(float64(over)/float64(m.age), 1)
}

// fallsShort reports whether the capacity is too little for what usually gets done.
func (f *finder) fallsShort(now time.Duration) bool {
	usual := f.done.usual
	if now < f.pressedUntil {
		usual /= 2 // a trial would make more jobs miss their deadlines
	}
	if f.firstCome { // its capacity is a whole number of workers
		return f.done.recent < costlyBelow*usual && f.capacity < 1.25*usual
	}
	return f.capacity < usual
}
