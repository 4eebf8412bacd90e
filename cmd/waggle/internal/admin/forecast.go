package admin

import (
	"encoding/json"
	"net/http"

	"github.com/waggle/waggle"
)

type forecaster interface {
	Forecast() (waggle.Forecast, bool)
}

func forecastHandler(source forecaster) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		f, ok := source.Forecast()
		if !ok {
			http.Error(w, "There is a forecast only in shadow mode. Start the proxy with --shadow.", http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(f) // fails only if the client has left
	}
}
