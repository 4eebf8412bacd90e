package wagglehttp_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/wagglehttp"
)

func TestMiddlewareMayWrapAgainForEachRequest(t *testing.T) {
	once, each := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})
	config := wagglehttp.Config{Targets: map[string]time.Duration{"/reports/": time.Second}}
	wrapped, middleware := config.Handler(once, ok), config.Middleware(each)
	for i := range 2000 {
		path := fmt.Sprintf("/users/%c%c%c", 'a'+i%26, 'a'+i/26%26, 'a'+i/676)
		routertest.Call(wrapped, "GET", path)
		routertest.Call(middleware(ok), "GET", path)
	}
	var want []string
	for _, class := range once.Stats().Classes {
		want = append(want, class.Name)
	}
	routertest.WantClasses(t, each, want...)
	if n := testing.AllocsPerRun(10, func() { middleware(ok) }); n > 1 {
		t.Errorf("wrapping takes %v allocations", n)
	}
}

func TestAHookWritesTheRefusal(t *testing.T) {
	gate := routertest.FullGate(t)
	for want, hook := range map[string]func(http.ResponseWriter, *http.Request, error){
		"503 ": func(http.ResponseWriter, *http.Request, error) {},
		"429 ": func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusTooManyRequests) },
		"503 /a true": func(w http.ResponseWriter, r *http.Request, err error) {
			fmt.Fprint(w, r.URL.Path, " ", errors.Is(err, waggle.ErrRoomFull))
		},
	} {
		w := routertest.Call(wagglehttp.Config{Refuse: hook}.Handler(gate, ok), "GET", "/a")
		if got := fmt.Sprint(w.Code, " ", w.Body); got != want || w.Header().Get("Retry-After") != "3" {
			t.Errorf("got %q with %v, want %q", got, w.Header(), want)
		}
	}
}
