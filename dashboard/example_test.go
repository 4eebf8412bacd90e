package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
)

func ExampleHandler() {
	web := waggle.NewGate(waggle.Config{Name: "web"})
	database := waggle.NewGate(waggle.Config{Name: "database"})

	// The page shows the last hour of web, but of database only the time that it is open.
	ctx, stopRecording := context.WithCancel(context.Background())
	defer stopRecording()
	admin := http.NewServeMux() // served apart from the public port
	admin.Handle("/waggle/", dashboard.Handler(dashboard.Record(ctx, web), database))

	page := httptest.NewRecorder()
	request, _ := http.NewRequest(http.MethodGet, "/waggle/", nil) //nolint:noctx // nothing is sent
	admin.ServeHTTP(page, request)
	fmt.Println(page.Code, page.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
