package wagglenats

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats-server/v2/server"
)

// An embedded server has no authentication, so it listens only on loopback.
type embedded struct {
	server    *server.Server
	temporary string // its store, if that is to be removed
}

func embed(port int, storeDir string) (_ *embedded, err error) {
	e := new(embedded)
	if storeDir == "" {
		if e.temporary, err = os.MkdirTemp("", "waggle-nats-"); err != nil {
			return nil, err
		}
	}
	e.server, err = server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: cmp.Or(port, server.RANDOM_PORT), NoSigs: true,
		JetStream: true, StoreDir: cmp.Or(storeDir, e.temporary),
	})
	if err == nil {
		var log fatalLog
		e.server.SetLogger(&log, false, false)
		e.server.Start() // returns once it listens, or has logged why not
		e.server.SetLogger(nil, false, false)
		err = log.err
	}
	if err != nil {
		e.stop()
		return nil, fmt.Errorf("starting the embedded NATS server: %w", err)
	}
	return e, nil
}

func (e *embedded) stop() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	_ = os.RemoveAll(e.temporary)
}

// A fatalLog keeps the reason why a server did not start, which it tells in no other way.
type fatalLog struct{ err error }

func (l *fatalLog) Fatalf(format string, v ...any) {
	l.err = errors.Join(l.err, fmt.Errorf(format, v...))
}

func (*fatalLog) Noticef(string, ...any) {}
func (*fatalLog) Warnf(string, ...any)   {}
func (*fatalLog) Errorf(string, ...any)  {}
func (*fatalLog) Debugf(string, ...any)  {}
func (*fatalLog) Tracef(string, ...any)  {}
