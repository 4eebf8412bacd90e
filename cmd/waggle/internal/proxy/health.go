package proxy

import (
	"errors"
	"math"
	"time"
)

// A failure may be the request's own, or that of a database that all upstreams share. So it
// counts against an upstream only when a peer then answers the same class of request well, and
// for less the more often that peer fails. The sum is a CUSUM of log likelihood ratios, between
// failing as the peer does, and failing half of the rest too.

const (
	// strikesToFail is how many such failures take out an upstream whose peers never fail.
	strikesToFail = 5
	// leastFailureRate is the most that is believed of a peer, which bounds the weight of one failure.
	leastFailureRate = 0.02
	// rateMemory is about how many answers a failure rate goes by.
	rateMemory = 16
	// maxSuspects bounds the classes whose last answer is remembered to have failed.
	maxSuspects = 1024
	// maxDoubling is how often the backoff may double.
	maxDoubling = 3
)

// strike returns the weight of a failure where a peer with this failure rate succeeded.
func strike(peerRate float64) float64 {
	rate := max(peerRate, leastFailureRate)
	return math.Log((1 + rate) / 2 / rate)
}

var proof = (strikesToFail - 0.25) * strike(0)

// health is what an upstream's answers and checks say of it.
type health struct {
	inARow      int // failures since its last good answer
	failureRate float64
	suspicion   float64
	failures    uint64 // in all

	out     bool // it gets only trials
	trials  int  // since it was last beyond suspicion
	retryAt time.Duration

	checked checked

	failedLog, brokeLog rarely
	unlogged            int  // requests that broke since the last line on that
	warned              bool // its failure was logged, so its recovery will be
}

func (h *health) usable() bool { return !h.out && !h.checked.down }

// A suspect gave the last answer of some class, and failed. Its peers get that class for a moment.
type suspect struct {
	upstream *upstream
	until    time.Duration
}

var (
	errStatus         = errors.New("the answer says that the server failed")
	errWorseThanPeers = errors.New("it fails requests that other upstreams answer")
)

// answered takes in v's answer from u, unless that has been counted. A failure is errStatus.
func (p *pool) answered(v *visit, u *upstream, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if v.judged {
		return
	}
	if v.judged = true; failure != nil {
		p.failed(v, u)
		return
	}
	if s, ok := p.suspects[v.class]; ok {
		if delete(p.suspects, v.class); s.upstream != u && !s.upstream.out {
			if s.upstream.suspicion += strike(u.failureRate); s.upstream.suspicion >= proof {
				s.upstream.suspicion = proof - strike(0) // so that one lucky trial does not clear it
				p.takeOut(s.upstream, errWorseThanPeers)
			}
		}
	}
	u.inARow, u.failureRate = 0, u.failureRate*(1-1.0/rateMemory)
	if u.out && !v.trial { // it began before the trouble
		return
	}
	if u.out, u.suspicion = false, max(u.suspicion-math.Ln2, 0); u.suspicion == 0 {
		u.trials = 0
	}
	if u.warned {
		u.warned = false
		p.log.Info("upstream is answering again", "upstream", u.name)
	}
}

func (p *pool) failed(v *visit, u *upstream) {
	u.failures++
	u.inARow++
	u.failureRate += (1 - u.failureRate) / rateMemory
	if len(p.all) == 1 {
		return
	}
	if len(p.suspects) >= maxSuspects {
		clear(p.suspects)
	}
	p.suspects[v.class] = suspect{u, p.now() + p.backoff}
}

// broke takes in a request that got no answer from u, or only part of one.
func (p *pool) broke(v *visit, u *upstream, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failed(v, u)
	if _, unreachable := errors.AsType[*dialError](err); unreachable {
		p.takeOut(u, err)
	} else if u.unlogged++; !u.warned && u.brokeLog.allow() {
		p.log.Warn("upstream broke off requests", "upstream", u.name, "requests", u.unlogged, "error", err)
		u.unlogged = 0
	}
}

func (p *pool) takeOut(u *upstream, why error) {
	if !u.out {
		u.out, u.retryAt = true, p.now()+p.backoff<<min(u.trials, maxDoubling)
	}
	if !u.warned && u.failedLog.allow() {
		u.warned = true
		p.log.Warn("upstream failed", "upstream", u.name, "error", why)
	}
}

// due reports whether an upstream that is out gets this request as a trial. It then
// gets no other for twice as long as last time, unless it answers well.
func (p *pool) due(u *upstream, now time.Duration) bool {
	if u.checked.down || now < u.retryAt {
		return false
	}
	u.trials++
	u.retryAt = now + p.backoff<<min(u.trials, maxDoubling)
	return true
}

// isFailing reports whether u's last answer failed, or it is out.
func (p *pool) isFailing(u *upstream) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return u.inARow > 0 || u.out
}
