package length

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// A service is one class, whose jobs run one at a time.
type service struct {
	*rand.Rand
	table Table[none]
	told  []string
}

type none struct{}

const ms = time.Millisecond

func newService(seed uint64) *service {
	s := &service{Rand: rand.New(rand.NewPCG(seed, 16))}
	s.table.OnSplit = func(_ string, by []string) { s.told = append(s.told, strings.Join(by, " ")) }
	return s
}

func (s *service) class() *Class[none] { return s.table.Class("GET /") }

// run plays a job of about the given length.
func (s *service) run(f Features, length time.Duration) {
	j := Job[none]{Features: f}
	s.class().Part(&j).LearnFrom(&j, time.Duration(float64(length)*math.Exp(0.4*s.NormFloat64()-0.08)), policy.Finished)
}

func (s *service) noise() string {
	return fmt.Sprintf("sid=s%d&_=%d&lang=l%d&id=%d&%d&", s.IntN(20), s.Uint32(), s.IntN(3), s.IntN(1000), s.Uint32())
}

// teach plays n jobs, each of a kind that is drawn evenly, among noise.
func (s *service) teach(n int, kinds ...kind) {
	for range n {
		k := kinds[s.IntN(len(kinds))]
		s.run(Features{s.noise() + k.Query, k.Tenant}, k.length)
	}
}

type kind struct {
	Features
	length time.Duration
}

func query(q string, length time.Duration) kind { return kind{Features{Query: q}, length} }

func (s *service) expect(t *testing.T, kinds ...kind) {
	t.Helper()
	for _, k := range kinds {
		got := s.class().Part(&Job[none]{Features: Features{s.noise() + k.Query, k.Tenant}}).Length()
		if ratio := float64(got) / float64(k.length); ratio < 0.6 || ratio > 1.6 {
			t.Errorf("%.40q is expected to take %v, not %v; split by %q", k.Query, got, k.length, s.class().SplitBy())
		}
	}
}

func TestAClassIsSplitByWhatExplainsItsLengths(t *testing.T) {
	for _, c := range []struct {
		by    string
		kinds []kind
	}{
		{"action", []kind{query("action=view", ms), query("action=history", 10*ms), query("", 3*ms)}},
		{"type", []kind{query("type=4", ms), query("type=5", 10*ms)}},
		{"report", []kind{query("report=101", ms), query("report=102", 10*ms)}},
		{"report", []kind{query("report=7", 4*ms), query("report=101", ms), query("report=102", 16*ms), query("report=2026010101", ms), query("report=2026010102", 64*ms)}},
		{"3d", []kind{query("3d=", ms), query("3d=on", 10*ms)}},
		{"$top", []kind{query("%24top=2", ms), query("%24top=200", 10*ms)}},
		{"(unnamed)", []kind{query("", ms), query("5550123=1", 10*ms)}},
		{"sk_live_…", []kind{query("", ms), query("sk_live_4abcdefgh=1", 10*ms)}},
		{"limit", []kind{query("limit=20", ms), query("limit=200", 10*ms), query("limit=5000", 250*ms)}},
		{"ids", []kind{query("ids=1,2", ms), query("ids="+strings.Repeat("7,", 40)+"7", 20*ms)}},
		{"ids", []kind{query("ids=1%2C2", ms), query("ids=3%2c4", ms), query("ids="+strings.Repeat("7%2C", 40)+"7", 20*ms)}},
		{"(unnamed)", []kind{query("", ms), query("SECRETtokenQ==", 10*ms)}},
		{"ids…", []kind{query("ids[]=1", ms), query(strings.Repeat("ids[]=7&", 40), 40*ms)}},
		{"(tenant)", []kind{{Features{Tenant: "small"}, ms}, {Features{Tenant: "large"}, 10 * ms}}},
		{"a b", []kind{query("a=x&b=x", ms), query("a=x&b=y", 4*ms), query("a=y&b=x", 30*ms), query("a=y&b=y", 120*ms)}},
		{"(unnamed)", []kind{query("", ms), query("alice", 10*ms)}},
		{"(unnamed)", []kind{query("", ms), query("alice%40example.com=1", 10*ms)}},
		{"user…", []kind{query("", ms), query("user[alice]=1", 10*ms)}},
	} {
		t.Run(c.by, func(t *testing.T) {
			s := newService(1)
			s.teach(1000, c.kinds...)
			s.expect(t, c.kinds...)
			if got := strings.Join(slices.Sorted(slices.Values(s.class().SplitBy())), " "); got != c.by || len(s.told) != len(strings.Fields(c.by)) {
				t.Errorf("split by %q, and told %q", got, s.told)
			}
			if miss := s.class().Miss(); miss > 0.5 {
				t.Errorf("lengths are missed by %.2f", miss)
			}
		})
	}
}

func TestANumberNotYetSeenGoesByItsSize(t *testing.T) {
	s := newService(1)
	s.teach(1000, query("limit=20", ms), query("limit=25", ms), query("limit=200", 10*ms), query("limit=250", 10*ms))
	s.expect(t, query("limit=30", ms), query("limit=222", 10*ms))
}

func TestANewPartHasItsParentsLength(t *testing.T) {
	s := newService(1)
	s.teach(500, query("action=view", 10*ms), query("action=history", 100*ms))
	for range 2 * established {
		part := s.class().Part(&Job[none]{Features: Features{Query: "action=new"}})
		if part == s.class() || !part.Measured() || part.Length() < 10*ms {
			t.Fatalf("it is expected to take %v", part.Length())
		}
	}
}

func TestEachKindMayHaveAKeyOfItsOwn(t *testing.T) {
	s := newService(1)
	kinds := []kind{query("", ms), query("p=7", 4*ms), query("cat=2", 16*ms), query("feed=rss", 64*ms), query("s=word", 256*ms)}
	s.teach(1000, kinds...)
	s.expect(t, kinds...)
}

func TestOneLongKindInAHundredIsFound(t *testing.T) {
	found := 0
	for seed := range uint64(20) {
		s := newService(seed)
		s.teach(1500, append(slices.Repeat([]kind{query("op=get", ms)}, 99), query("op=export", 100*ms))...)
		found += len(s.class().SplitBy())
	}
	if found != 20 {
		t.Errorf("in %d runs of 20", found)
	}
}

func TestMoreValuesThanOneSplitHoldsAreAllLearned(t *testing.T) {
	s := newService(1)
	var kinds []kind
	for i := range 80 {
		kinds = append(kinds, query(fmt.Sprint("op=o", i), ms<<(3*(i%3))))
	}
	s.teach(30_000, kinds...)
	s.expect(t, kinds...)
}

func TestNoiseSplitsNothing(t *testing.T) {
	split := 0
	for seed := range uint64(100) {
		s := newService(seed)
		for i := range 3000 {
			// A few jobs are far longer for no reason that shows, and all are slow for a while.
			length := []time.Duration{100 * ms, 10 * ms, ms}[min(s.IntN(30), 2)]
			if i/500%2 == 1 {
				length *= 10
			}
			s.run(Features{Query: fmt.Sprint(s.noise(), "release=r", i/500, "&visit=v", i/40+s.IntN(3))}, length)
		}
		if s.told != nil {
			split++
		}
		if miss := s.class().Miss(); miss < 1 {
			t.Errorf("lengths are missed by only %.2f", miss)
		}
	}
	if split > 1 {
		t.Errorf("%d runs of 100 had a split", split)
	}
}

func TestASplitEndsWhenItExplainsNothing(t *testing.T) {
	s := newService(1)
	s.teach(1000, query("action=view", ms), query("action=history", 10*ms))
	s.teach(40_000, query("action=view", ms), query("action=history", ms))
	if !slices.Equal(s.told, []string{"action", ""}) || s.class().Part(&Job[none]{Features: Features{Query: "action=view"}}) != s.class() {
		t.Errorf("told %q", s.told)
	}
}

func TestLongWorkCannotPassForShort(t *testing.T) {
	var padding strings.Builder
	for i := range maxFeatures {
		fmt.Fprint(&padding, "k", i, "=1&")
	}
	for _, disguise := range []string{
		"action=view&action=export", "action=export&action=view", "%61ction=%65xport", "action=EXPORT", "Action=export",
		padding.String() + "action=export", "x=" + strings.Repeat("x", MaxQuery) + "&action=export",
	} {
		s := newService(1)
		honest := []kind{query("", ms), query("action=view", ms), query("action=export", 100*ms)}
		s.teach(1000, honest...)
		s.teach(400, append(honest, query(disguise, 100*ms))...)
		s.expect(t, append(honest, query(disguise, 100*ms))...)
	}
}

func TestMemoryLevelsOffWhateverClientsSend(t *testing.T) {
	s := newService(1)
	heapAfter := func(jobs int) int {
		for range jobs {
			n := s.Uint32()
			j := Job[none]{Features: Features{Query: fmt.Sprintf("k%x=1&k%d=v%x&op=o%d", n, n%40, n, n>>8%60)}}
			s.table.Class(fmt.Sprint(n>>16%700)).Part(&j).LearnFrom(&j, ms<<(n>>8%4*2), policy.Finished)
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	start, half, end := heapAfter(0), heapAfter(500_000), heapAfter(500_000)
	if t.Logf("the heap grew by %d kB, and then by %d", (half-start)>>10, (end-half)>>10); end-start > 32<<20 || end-half > (half-start)/2 {
		t.Error("that is too much")
	}
	runtime.KeepAlive(s)
}

func TestAnIdleLearnerGoesToABusyClass(t *testing.T) {
	s := newService(1)
	for i := range 10 * maxLearners {
		j := Job[none]{Features: Features{Query: "a=1"}}
		s.table.Class(fmt.Sprint(i/10)).Part(&j).LearnFrom(&j, ms, policy.Finished)
	}
	kinds := []kind{query("action=view", ms), query("action=history", 10*ms)}
	s.teach(idleAfter, kinds...)
	s.expect(t, kinds...)
}

func masked(query string) string {
	return string(AppendMasked(nil, Features{Query: query}.Parse(new(FeatureBuffer)), func(token uint32) uint32 { return token % 1291 }))
}

func TestEscapesAndAQuestionMarkChangeNothing(t *testing.T) {
	if got, want := masked("?ids=5%2C6%2c7&%71=%61"), masked("ids=1,2,3&q=a"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMaskedQueryHidesItsValuesAndTeachesTheSame(t *testing.T) {
	got := masked("token=hunter2&limit=700&type=3&alice=&user[bob]=1&PIN=7")
	if !strings.Contains(got, "&PIN=~") || strings.Contains(got, "hunter") || strings.Contains(got, "alice") || strings.Contains(got, "bob") ||
		!strings.HasPrefix(got, "token=~") || !regexp.MustCompile(`&limit=512~\w\w?&type=3&`).MatchString(got) {
		t.Errorf("got %q", got)
	}
	for _, c := range []struct{ short, long, alsoLong string }{
		{"action=view", "action=history", "action=history"}, {"report=101", "report=102", "report=102"}, {"limit=20", "limit=200", "limit=222"},
	} {
		s := newService(1)
		s.teach(500, query(masked(c.short), ms), query(masked(c.long), 10*ms))
		s.expect(t, query(masked(c.short), ms), query(masked(c.alsoLong), 10*ms))
	}
}
