package wagglegin

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// A writer is Gin's, with the calls that can reach the client passed through the gate's.
//
// To Gin, WriteHeader only notes a status that may still change. So the gate is
// told the status just before the header is sent.
type writer struct {
	gin.ResponseWriter
	gated http.ResponseWriter // writes to inner
	inner inner

	admission admission // here to share an allocation
}

// inner is Gin's writer as the gate's sees it. It already has the status.
type inner struct{ gin.ResponseWriter }

func (*inner) WriteHeader(int) {}

func (w *inner) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// remove gives c its own writer again, unless later middleware has left another there.
func (w *writer) remove(c *gin.Context) {
	if c.Writer == gin.ResponseWriter(w) {
		c.Writer = w.ResponseWriter
	}
}

// started returns the gate's writer, having told it the status. Only the first time counts.
func (w *writer) started() http.ResponseWriter {
	w.gated.WriteHeader(w.Status())
	return w.gated
}

// Unwrap lets an [http.ResponseController] reach the connection's deadlines.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeaderNow() {
	w.started()
	w.ResponseWriter.WriteHeaderNow()
}

func (w *writer) Write(p []byte) (int, error) { return w.started().Write(p) }

func (w *writer) WriteString(s string) (int, error) { return io.WriteString(w.started(), s) }

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error { return http.NewResponseController(w.started()).Flush() }

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.gated).Hijack()
}
