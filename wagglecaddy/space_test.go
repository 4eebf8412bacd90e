package wagglecaddy

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/spool"
)

const noSpace = "bodies that cannot be held"

func withoutTMPDIR(t *testing.T) *fixture {
	f := limited(t)
	t.Setenv("TMPDIR", filepath.Join(f.dir, "missing"))
	return f
}

func TestAResponseThatCannotBeHeldIsWholeAndTheLogSaysWhy(t *testing.T) {
	f := withoutTMPDIR(t)
	slow := f.dial("GET /large", "\r\n")
	c := f.next("/large")
	c.set("Content-Length", strconv.Itoa(len(large)))
	go func() {
		defer c.end() // which sends what net/http has buffered
		c.say(large)
	}()
	f.awaitLog(noSpace)
	f.awaitLog(os.TempDir())
	_, body := slow.response()
	f.read(body, large)
}

func TestUploadsThatCannotBeHeldAreWholeAndDoNotFillTheLog(t *testing.T) {
	f, body := withoutTMPDIR(t), large[:2*spool.Memory]
	const uploads = 20
	for range uploads {
		answered := f.send(f.request(t.Context(), http.MethodPost, "/upload", strings.NewReader(body)))
		c := f.next("/upload")
		f.read(c.Body, body)
		c.end()
		f.want(answered, http.StatusOK, "")
	}
	f.awaitLog(noSpace)
	if log, _ := os.ReadFile(f.log); strings.Count(string(log), noSpace) == uploads {
		t.Error("each upload has a line in the log")
	}
}
