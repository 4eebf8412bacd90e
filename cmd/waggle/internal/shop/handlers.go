package shop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/waggle/waggle"
)

// The shop's routes.
const (
	RouteProduct  = "GET /products/{sku}"
	RouteSearch   = "GET /search"
	RouteReport   = "GET /report"
	RouteCheckout = "POST /checkout"
)

// Targets says how soon each route should answer.
var Targets = map[string]time.Duration{
	RouteProduct:  20 * time.Millisecond,
	RouteSearch:   100 * time.Millisecond,
	RouteReport:   time.Second,
	RouteCheckout: 100 * time.Millisecond,
}

const maxOrderBytes = 4 << 10

// A checkout parses an order, reserves its stock and saves it.
type checkout func(ctx context.Context, body []byte) (Receipt, error)

func (s *Store) routes(checkOut checkout) *http.ServeMux {
	mux := http.NewServeMux()
	handle(mux, RouteProduct, func(r *http.Request) (product, error) {
		sku, err := strconv.Atoi(r.PathValue("sku"))
		if err != nil {
			return product{}, errNoSuchProduct
		}
		return s.lookUp(r.Context(), sku)
	})
	handle(mux, RouteSearch, func(r *http.Request) ([]product, error) { return s.find(r.Context(), r.FormValue("q")) })
	handle(mux, RouteReport, func(r *http.Request) ([]sold, error) { return s.report(r.Context()) })
	handle(mux, RouteCheckout, func(r *http.Request) (Receipt, error) {
		body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxOrderBytes))
		if err != nil {
			return Receipt{}, fmt.Errorf("%w: %w", errBadRequest, err)
		}
		return checkOut(r.Context(), body)
	})
	return mux
}

// handle serves a function's result as JSON.
func handle[T any](mux *http.ServeMux, route string, serve func(*http.Request) (T, error)) {
	mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		result, err := serve(r)
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // fails only if the client has left
	})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errBadRequest):
		return http.StatusBadRequest
	case errors.Is(err, errNoSuchProduct):
		return http.StatusNotFound
	case errors.Is(err, errSoldOut), errors.Is(err, errRejected):
		return http.StatusConflict
	case errors.Is(err, waggle.ErrOverloaded):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
