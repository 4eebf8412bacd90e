package waggleotel_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
	"github.com/waggle/waggle/waggleotel"
)

func TestANameThatPassedForARouteLeaves(t *testing.T) {
	gate, reader := waggle.NewGate(waggle.Config{}), sdkmetric.NewManualReader()
	if _, err := waggleotel.RegisterMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), gate); err != nil {
		t.Fatal(err)
	}
	h := wagglehttp.Handler(gate, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	showsAliceAfter := func(user func(i int) string) bool {
		for i := range 200 {
			r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/users/"+user(i), nil)
			r.RemoteAddr = fmt.Sprint("192.0.2.", i, ":1")
			h.ServeHTTP(httptest.NewRecorder(), r)
		}
		var metrics metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &metrics); err != nil {
			t.Fatal(err)
		}
		return strings.Contains(fmt.Sprint(metrics.ScopeMetrics), "alice")
	}
	if !showsAliceAfter(func(int) string { return "alice" }) {
		t.Fatal("the only word at its position did not pass for a route")
	}
	if showsAliceAfter(func(i int) string { return fmt.Sprintf("%c%c", 'a'+i/26, 'a'+i%26) }) {
		t.Error("the name is still in an attribute")
	}
}
