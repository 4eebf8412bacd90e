package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
)

func ExampleHandler() {
	web := waggle.NewGate(waggle.Config{Name: "web"})
	database := waggle.NewGate(waggle.Config{Name: "database"})

	admin := http.NewServeMux() // served apart from the public port
	admin.Handle("/waggle/", dashboard.Handler(web, database))

	page := httptest.NewRecorder()
	request, _ := http.NewRequest(http.MethodGet, "/waggle/", nil) //nolint:noctx // nothing is sent
	admin.ServeHTTP(page, request)
	fmt.Println(page.Code, page.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
