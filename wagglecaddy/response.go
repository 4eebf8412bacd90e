package wagglecaddy

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
)

// A response is the ResponseWriter of an admitted request. Its body goes through a download.
type response struct {
	x        *exchange
	client   http.ResponseWriter
	status   int // zero until the final header
	download download
}

func (w *response) open(x *exchange, client http.ResponseWriter) {
	w.x, w.client = x, client
	w.download.open(x.backend, &x.slot, client)
}

// close returns once the client has all that was written, or has gone. It then passes on the trailers.
func (w *response) close() {
	w.download.close()
	h, late := w.client.Header(), w.download.standIn()
	for _, announced := range late["Trailer"] {
		for name := range strings.SplitSeq(announced, ",") {
			if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); late[name] != nil {
				h[name] = late[name]
			}
		}
	}
	for name, values := range late {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			h[name] = values
		}
	}
}

// Unwrap lets an [http.ResponseController] set deadlines.
func (w *response) Unwrap() http.ResponseWriter { return w.client }

func (w *response) Header() http.Header {
	if late := w.download.standIn(); late != nil {
		return late
	}
	return w.client.Header()
}

func (w *response) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		w.client.WriteHeader(status)
	default:
		w.status = status
		w.x.answered(status, w.client.Header())
		w.client.WriteHeader(status)
	}
}

func (w *response) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.x.sent(len(p))
	return w.download.write(p)
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.download.flush()
}

// ReadFrom is how file_server sends a file that the upstream has named, as with
// X-Accel-Redirect. That is no work of the upstream's. reverse_proxy only calls Write.
func (w *response) ReadFrom(file io.Reader) (int64, error) {
	w.WriteHeader(http.StatusOK)
	w.x.slot.Release()
	if err := w.download.wait(); err != nil {
		return 0, err
	}
	return io.Copy(w.client, file)
}

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.x.slot.Detach()
	if err := w.download.wait(); err != nil {
		return nil, nil, err
	}
	return http.NewResponseController(w.client).Hijack()
}
