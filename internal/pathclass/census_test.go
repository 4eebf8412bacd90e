package pathclass

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// A site is a Classifier, and every class that it has given.
type site struct {
	Classifier
	classes []string
	visitor Visitor
}

// serve answers a new visitor each time.
func (s *site) serve(path string, times int) {
	for range times {
		s.visitor++
		s.serveOne(path, 1)
	}
}

func (s *site) serveOne(path string, times int) {
	for range times {
		class := s.Class("GET", path)
		if s.Answered(class, path, s.visitor); !slices.Contains(s.classes, class) {
			s.classes = append(s.classes, class)
		}
	}
}

func (s *site) shows(class string) bool { return s.Mask(class) == class }

// shownUsers returns the masked classes that hold a user's name.
func (s *site) shownUsers() (shown []string) {
	for _, class := range s.classes {
		if class = s.Mask(class); strings.Contains(class, "usr") {
			shown = append(shown, class)
		}
	}
	return shown
}

func user(n int) string { return "usr" + word(n) }

func TestNoNameIsEverShown(t *testing.T) {
	type draw = func(r *rand.Rand) int
	even := func(r *rand.Rand) int { return r.IntN(10_000) }
	zipf := func(s float64) draw {
		return func(r *rand.Rand) int { return int(rand.NewZipf(r, s, 1, 9999).Uint64()) }
	}
	for name, c := range map[string]struct {
		before, after string
		user          draw
		inARow        int
	}{
		"even":               {"/users/", "", even, 1},
		"popular":            {"/users/", "/posts", zipf(1.1), 1},
		"very popular":       {"/users/", "", zipf(1.4), 1},
		"a page at a time":   {"/users/", "", even, 15},
		"at the top":         {"/", "", even, 1},
		"popular at the top": {"/", "", zipf(1.1), 1},
		"below an id":        {"/teams/7/", "", zipf(1.1), 1},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5) {
				var s site
				random := rand.New(rand.NewPCG(seed, 16))
				for i := range 1500 / c.inARow {
					s.serve(c.before+user(c.user(random))+c.after, c.inARow)
					if s.serve("/login", 2*c.inARow); i > 100 && i%50 != 0 {
						continue
					}
					if shown := s.shownUsers(); shown != nil {
						t.Fatalf("seed %d: after %d visits, %q show", seed, i, shown)
					}
				}
				if general := s.Class("GET", c.before+"usrnew"+c.after); !s.shows("GET /login") || !s.shows(general) {
					t.Errorf("seed %d: the routes show as %q and %q", seed, s.Mask("GET /login"), s.Mask(general))
				}
			}
		})
	}
}

func TestTheFirstUsersOwnVisitsShowNoName(t *testing.T) {
	for _, prefix := range []string{"/users/", "/"} {
		var s site
		for n := range 10 {
			for range minVisitors - 1 { // from a few places
				s.visitor++
				s.serveOne("/login", 5)
				s.serveOne(prefix+user(n), 100)
				if s.serveOne(prefix+user(n)+"/posts", 100); s.shownUsers() != nil {
					t.Fatalf("with %d users, %q show", n+1, s.shownUsers())
				}
			}
		}
		if !s.shows("GET /login") {
			t.Error("the route that all ask for is hidden")
		}
	}
}

func TestTheRouteOfOneBusyCallerShows(t *testing.T) {
	var s site
	if s.serveOne("/api/search", answersToFew); !s.shows("GET /api/search") {
		t.Error("it is hidden")
	}
}

func TestAPopularFirstUserLeavesAndNoOtherComes(t *testing.T) {
	for _, prefix := range []string{"/users/", "/"} {
		var s site
		if s.serve(prefix+user(0), 200); s.shownUsers() == nil {
			t.Fatal("one word, asked for by 200 visitors, is not taken for a route")
		}
		for n := 1; n < 300; n++ {
			s.serve(prefix+user(n), 40)
			shown := slices.DeleteFunc(s.shownUsers(), func(class string) bool { return n < maxRouteWords+10 && class == "GET "+prefix+user(0) })
			if len(shown) > 0 {
				t.Fatalf("after %d users, %q show", n, shown)
			}
		}
	}
}

func TestAQuietSiteShowsNoName(t *testing.T) {
	var s site
	for i := range 10 * (minAnswers - 1) {
		s.serve("/users/"+user(i%10), 1)
	}
	if shown := s.shownUsers(); shown != nil || s.Mask("GET /users/"+user(1)) != "GET /users/*" {
		t.Errorf("%q show, and a user's class is %q", shown, s.Mask("GET /users/"+user(1)))
	}
}

func TestWordsBelowAHiddenOneAreHidden(t *testing.T) {
	var s site
	s.serve("/users/ann", 1)
	s.serve("/users/bob/diary/7", minAnswers+1)
	if got := s.Mask("GET /users/bob/diary/{id}"); got != "GET /users/*/*/{id}" {
		t.Errorf("got %s", got)
	}
}

func TestRoutesAreSeparateAtOnceAndShowForGood(t *testing.T) {
	var s site
	random := rand.New(rand.NewPCG(1, 16))
	popularity := rand.NewZipf(random, 1.1, 1, 24)
	shown := map[string]bool{}
	for visitor := range Visitor(5000) {
		path := "/api/v1/" + word(int(popularity.Uint64()))
		class := s.Class("GET", path)
		if s.Answered(class, path, visitor); class != "GET "+path {
			t.Fatalf("%s is of the class %s", path, class)
		}
		if s.shows(class) {
			shown[class] = true
		} else if shown[class] {
			t.Fatalf("%s showed, and then left", class)
		}
	}
	if len(shown) != 25 {
		t.Errorf("%d of 25 routes show", len(shown))
	}
}

func TestRoutesComeBackAfterABurstOfOtherWords(t *testing.T) {
	var s site
	s.serve("/api/search", 100)
	for n := range maxRouteWords {
		s.Answered("GET /api/"+word(n), "", 0)
	}
	if s.shows("GET /api/search") {
		t.Error("one word of 129 shows")
	}
	if s.serve("/api/search", crowdedFor); !s.shows("GET /api/search") {
		t.Error("the route never came back")
	}
}

func TestCensusIsBounded(t *testing.T) {
	var c Classifier
	random := rand.New(rand.NewPCG(1, 16))
	for range 20_000 {
		path := "/" + word(random.IntN(100)) + "/" + word(random.IntN(100)) + "/" + word(random.IntN(1000))
		c.Answered("GET "+path, path, 0)
	}
	var size func(*position) int
	size = func(p *position) (n int) {
		for _, next := range p.next {
			n += 1 + size(next)
		}
		return n
	}
	if n := size(&c.census.top); n != maxPositions {
		t.Errorf("the census has %d positions", n)
	}
	if n := testing.AllocsPerRun(100, func() { c.Answered("GET /a/*", "/a/unseen", 0) }); n > 0 {
		t.Errorf("an answer takes %v allocations", n)
	}
}

func BenchmarkAnswered(b *testing.B) {
	var c Classifier
	for b.Loop() {
		c.Answered("GET /api/v1/orders/{id}/items", "/api/v1/orders/7/items", 0)
	}
}
