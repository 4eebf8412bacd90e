package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/waggle/waggle/internal/pgtest"
	"github.com/waggle/waggle/internal/routertest"
)

func init() { gin.SetMode(gin.ReleaseMode) }

// fetch returns the status and body of the answer, or else the error.
func fetch(ctx context.Context, method, url, body string) string {
	request, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func TestTheServiceFromStartToShutdown(t *testing.T) {
	dsn, asked, answer := pgtest.Database(t), make(chan struct{}), make(chan struct{})
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		close(asked)
		select {
		case <-answer:
			fmt.Fprintf(w, `{"cents": %s}`, r.FormValue("grams"))
		case <-r.Context().Done():
		}
	}))
	defer partner.Close()

	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	public, admin := mustListen(ctx, "127.0.0.1:0"), mustListen(ctx, "127.0.0.1:0")
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, dsn, partner.URL, public, admin)
		public.Close() // in case it failed to start
	}()
	shopURL, adminURL := "http://"+public.Addr().String(), "http://"+admin.Addr().String()

	for _, c := range []struct{ method, path, body, want string }{
		{"GET", "/healthz", "", "200 "},
		{"GET", "/products/1", "", `200 {"id":1,"name":"Honey","grams":450,"stock":2}`},
		{"GET", "/products/2", "", `404 {"error":"Not Found"}`},
		{"GET", "/products/honey", "", `400 {"error":"Bad Request"}`},
		{"POST", "/orders", `{"product_id": 1}`, `200 {"id":1,"product_id":1}`},
		{"POST", "/orders", `{"product_id": 1}`, `200 {"id":2,"product_id":1}`},
		{"POST", "/orders", `{"product_id": 1}`, `409 {"error":"Conflict"}`},
		{"POST", "/login", `{"name": "demo", "password": "demo"}`, `200 {"name":"demo"}`},
		{"POST", "/login", `{"name": "nobody"}`, `401 {"error":"Unauthorized"}`},
	} {
		if got := fetch(ctx, c.method, shopURL+c.path, c.body); got != c.want {
			t.Fatalf("%s %s gave %s, want %s", c.method, c.path, got, c.want)
		}
	}

	shipping := make(chan string, 1)
	go func() { shipping <- fetch(t.Context(), "GET", shopURL+"/products/1/shipping", "") }()
	select {
	case <-asked:
	case got := <-shipping:
		t.Fatalf("got %s before the partner was asked", got)
	}
	shutDown()
	for !strings.Contains(fetch(t.Context(), "GET", shopURL+"/healthz", ""), "dial") { // until it takes no new connection
		time.Sleep(time.Millisecond)
	}

	metrics := fetch(t.Context(), "GET", adminURL+"/metrics", "")
	for _, want := range []string{`(?m)^waggle_running\{.*"web".*\} 0$`, `"GET /products/:id"`, `"transaction at \w+\.\(\*shop\)\.order `, `go_sql_open_connections`} {
		if !regexp.MustCompile(want).MatchString(metrics) {
			t.Errorf("nothing matches %s in the metrics:\n%s", want, metrics)
		}
	}
	if got := fetch(t.Context(), "GET", adminURL, ""); !strings.HasPrefix(got, "200 ") {
		t.Errorf("the dashboard gave %s", got)
	}

	close(answer)
	if got, err := <-shipping, <-ended; got != `200 {"cents":450}` || err != nil {
		t.Errorf("the last request got %s, and the service ended with %v", got, err)
	}
}

func TestARefusalLooksLikeAnyOtherError(t *testing.T) {
	w := routertest.Call(new(shop).router(routertest.FullGate(t)), "GET", "/products/1")
	if got := fmt.Sprint(w.Code, " ", w.Body); got != `503 {"error":"Service Unavailable"}` || w.Header().Get("Retry-After") == "" {
		t.Errorf("got %s with %v", got, w.Header())
	}
}
