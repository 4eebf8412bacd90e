package pathclass

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
)

func TestTemplate(t *testing.T) {
	for _, c := range [][2]string{
		{"", "/"},
		{"/users/42?password=hunter2#top", "/users/{id}"},
		{"//users/43/;jsessionid=abc", "/users/{id}"},
		{"https://me:hunter2@shop.test/a", "/a"},
		{"/go?to=https://shop.test/a", "/go"},
		{"/api/v2/oauth2/v1beta1/v1.1/getUserProfile", "/api/v2/oauth2/v1beta1/v1.1/getUserProfile"},
		{"/shop.v1.OrderService/GetOrder", "/shop.v1.OrderService/GetOrder"},
		{"/a/6f1c0e9a-77b1-4c55-9d0e-3b1f6a2c8e41/2026-03-04/v12345/user7", "/a/{id}/{id}/{id}/{id}"},
		{"/a/me@shop.test/me%40shop.test/key=value/xKqPzRmWbNvT/<b>/*", "/a/{id}/{id}/{id}/{id}/{id}/{id}"},
		{"/img/100.png/main.4b15f9.js/style.css", "/img/{id}.png/{id}.js/style.css"},
		{"/" + strings.Repeat("a", 33), "/{id}"},
		{strings.Repeat("/a", 1000), strings.Repeat("/a", maxDepth) + "/..."},
	} {
		if got := string(AppendTemplate(nil, "", c[0])); got != c[1] {
			t.Errorf("%.60s: got %s, want %s", c[0], got, c[1])
		}
	}
	if got := string(AppendTemplate(AppendTemplate(nil, "get", "/"), "BREW", "/")); got != "GET /OTHER /" {
		t.Errorf("methods: got %s", got)
	}
}

// word spells a number in letters, which no template masks.
func word(n int) string {
	return strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(n))
}

func TestLearn(t *testing.T) {
	sample := map[string]int{"GET /": 50, "GET /search": 500, "GET /export": 3, "GET /shop/cart": 1}
	for i := range 200 {
		sample["GET /users/"+word(i)+"/posts"] = 1000 / (i + 1) // some users are popular
		sample["GET /probe-"+word(i)] = 1
	}
	for i := range 60 {
		sample["GET /api/"+word(i)] = 2 + 1000/(i*i+1)
	}
	routes := Learn(sample)
	for _, c := range [][2]string{
		{"GET /", "GET /"},
		{"GET /users/a/posts", "GET /users/*/posts"},
		{"PUT /users/unseen/avatar", "PUT /users/*/avatar"},
		{"GET /export", "GET /export"},
		{"GET /probe-b", "GET /*"},
		{"GET /api/" + word(59), "GET /api/" + word(59)},
		{"GET /search/unseen", "GET /search/unseen"},
	} {
		if got := string(routes.AppendClass(nil, []byte(c[0]))); got != c[1] {
			t.Errorf("%s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestClassifierLearnsWhileInUse(t *testing.T) {
	var c Classifier
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			for i := range 20_000 {
				c.Class("GET", "/users/"+word(i*4+g))
				if got := c.Class("GET", "/orders/7"); got != "GET /orders/{id}" {
					t.Errorf("got %s", got)
					return
				}
			}
		})
	}
	wg.Wait()
	for range 2 * sampleSize { // until no user is left in the sample
		c.observe([]byte("GET /orders/{id}"), 1)
	}
	if got := c.Class("GET", "/users/unseen"); got != "GET /users/*" {
		t.Errorf("got %s", got)
	}
	if n := testing.AllocsPerRun(1000, func() { c.Class("GET", "/users/unseen") }); n > 0 {
		t.Errorf("a familiar class takes %v allocations", n)
	}
}

func TestClassifierIsBounded(t *testing.T) {
	var c Classifier
	random := rand.New(rand.NewPCG(1, 2))
	classes := map[string]bool{}
	for range 30_000 {
		var path strings.Builder
		for range 6 { // few words at each position, and 64 million paths
			path.WriteString("/" + word(random.IntN(20)))
		}
		classes[c.Class("GET", path.String())] = true
	}
	if len(classes) > 2*maxClasses || !classes[Other] || len(c.sample) > sampleSize {
		t.Errorf("got %d classes and a sample of %d", len(classes), len(c.sample))
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("GET", "https://shop.test/v1/users/42.png", "a=b")
	f.Fuzz(func(t *testing.T, method, target, query string) {
		got := string(AppendTemplate(nil, method, target+"?"+query))
		if got != string(AppendTemplate(nil, method, target)) || len(got) > 700 || strings.ContainsAny(got, "?=@%<\n*") {
			t.Errorf("got %q", got)
		}
		if class := Learn(map[string]int{got: 1}).AppendClass(nil, []byte(got)); string(class) != got {
			t.Errorf("%q alone is class %q", got, class)
		}
	})
}

func BenchmarkClassifier(b *testing.B) {
	var c Classifier
	var paths []string
	for i := range 1000 {
		paths = append(paths, fmt.Sprintf("/api/v1/orders/%d/items", i), "/users/"+word(i))
	}
	b.RunParallel(func(pb *testing.PB) {
		for i := 0; pb.Next(); i++ {
			c.Class("GET", paths[i%len(paths)])
		}
	})
}
