package pathclass

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

const (
	// A word is shown once it has minAnswers, and answersPerStray for each stray at its
	// position. The top position asks for fewer, as routes may stand beside names there.
	minAnswers         = 20
	answersPerStray    = 8
	answersPerTopStray = 2
	// One person's answers say nothing of what others will ask for, so they must also have gone
	// to minVisitors. A service may have fewer callers, and there answersToFew are enough.
	minVisitors  = 5
	answersToFew = 1000

	// A word is new for as many of its position's answers as came before it, up to newFor.
	newFor = 1000
	// crowdedFor is how many answers a position hides its words for, after one too many.
	crowdedFor = 10_000
	// maxPositions bounds a census.
	maxPositions = 1 << 14
)

// A Visitor is a hash of what tells one client from another.
type Visitor uint32

// A census counts the words in paths that were answered, to tell which may be shown.
// Routes guesses early, as a wrong guess costs little. A wrong word in a label gives
// away someone's name, so a census waits for evidence.
type census struct {
	mu        sync.Mutex
	top       position
	positions int
}

// A position is a segment of a path, and what has been seen right after it.
type position struct {
	answers   int64     // of paths with this segment
	visitors  []Visitor // the first few that they went to
	rank      int       // among the words beside it, by when they first came
	confirmed bool

	next         map[string]*position
	total        int64   // answers of paths that go on from here
	firstSeen    []int64 // the total before each word came, by rank
	settled      int     // how many words are no longer new
	once         int     // how many words have had just one answer
	uncounted    int64   // answers for words that found no room
	crowdedUntil int64
}

// strays estimates how many answers went to words too rare to be known. As in Good and
// Turing's estimate, words seen once stand for them. So do words that are still new,
// since one visitor asks for the same name many times in a row.
func (p *position) strays() int64 {
	return int64(max(p.once, len(p.firstSeen)-p.settled)) + p.uncounted
}

// isWord reports whether a segment of a class is as the client sent it.
func isWord(segment string) bool {
	return segment != "" && segment != wildcard && segment != tooDeep && !strings.HasPrefix(segment, Masked)
}

// add counts an answer, given the template of its request and the class of that.
func (c *census) add(template, class []byte, to Visitor) {
	_, template, _ = bytes.Cut(template, []byte("/"))
	_, class, _ = bytes.Cut(class, []byte("/"))
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := &c.top; p != nil && len(template) > 0; {
		var sent, kept []byte
		sent, template, _ = bytes.Cut(template, []byte("/"))
		kept, class, _ = bytes.Cut(class, []byte("/"))
		next := c.count(p, sent, to)
		if string(kept) == wildcard { // what follows is counted for all such words together
			next = c.after(p, kept)
		}
		p = next
	}
}

// after returns the position after a segment, or nil if there is no room for it.
func (c *census) after(p *position, segment []byte) *position {
	if next := p.next[string(segment)]; next != nil || c.positions == maxPositions {
		return next
	}
	name, next := string(segment), &position{rank: -1}
	if isWord(name) {
		if next.rank = len(p.firstSeen); next.rank == maxRouteWords {
			return nil
		}
		p.firstSeen = append(p.firstSeen, p.total)
	}
	if p.next == nil {
		p.next = map[string]*position{}
	}
	p.next[name] = next
	c.positions++
	return next
}

// count adds an answer for a segment at p, and returns the position after it.
func (c *census) count(p *position, segment []byte, to Visitor) *position {
	next := c.after(p, segment)
	p.total++
	for p.settled < len(p.firstSeen) && p.firstSeen[p.settled] < p.total-min(p.total/2, newFor) {
		p.settled++
	}
	if next == nil {
		if p.uncounted++; p != &c.top {
			p.crowdedUntil = p.total + crowdedFor
		}
		return nil
	}
	if next.rank < 0 {
		return next
	}
	switch next.answers++; next.answers {
	case 1:
		p.once++
	case 2:
		p.once--
	}
	if len(next.visitors) < minVisitors && !slices.Contains(next.visitors, to) {
		next.visitors = append(next.visitors, to)
	}
	common := len(next.visitors) == minVisitors || next.answers >= answersToFew
	perStray := int64(answersPerStray)
	if p == &c.top {
		perStray = answersPerTopStray
	}
	if common && next.rank < p.settled && next.answers >= minAnswers+perStray*p.strays() {
		next.confirmed = true
	}
	return next
}

// shows reports whether the word that leads from p to next is one of a few. It asks
// for less than confirming did, so that a route's series does not come and go.
func (p *position) shows(next *position) bool {
	return next != nil && next.confirmed && next.answers >= p.strays() && p.total >= p.crowdedUntil
}

// mask returns a class with "*" for its first word that may not be shown, and for every word after that.
func (c *census) mask(class string) string {
	segments := strings.Split(class, "/")
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.top
	for i := 1; i < len(segments); i++ {
		var next *position
		if p != nil {
			next = p.next[segments[i]]
		}
		if isWord(segments[i]) && (p == nil || !p.shows(next)) {
			segments[i], next = wildcard, nil
		}
		p = next
	}
	return strings.Join(segments, "/")
}
