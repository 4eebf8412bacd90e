package proxy

import "time"

// mostLingers bounds the wait for kept connections, in multiples of the silence that ends it.
const mostLingers = 5

// leave gives up the address in a way that fails no request. A request that crosses the
// closing of its connection is lost, so each client is first told, in a response, to close.
func (s *Server) leave(endStreams func()) {
	s.stopping.Store(true)
	grace := s.settings.Load().Grace
	s.log.Info("stopping", "grace", grace)
	time.Sleep(grace)
	s.listener.Stop()
	endStreams()
	began := time.Now()
	for quiet := began; time.Since(quiet) < s.bounds.linger && time.Since(began) < mostLingers*s.bounds.linger; {
		time.Sleep(s.bounds.linger / 50) // first, as a connection that was just accepted is not yet counted
		if s.connections.open.Load() == 0 {
			return
		}
		if s.toldToClose.Swap(false) {
			quiet = time.Now()
		}
	}
}

// announceClose ends an HTTP/1 connection with its response, once the server is stopping.
// HTTP/2 needs no such care, as its GOAWAY says which requests were taken.
func (x *exchange) announceClose() {
	if h := x.response.Header(); x.server.stopping.Load() && x.request.ProtoMajor == 1 && h["Connection"] == nil {
		h["Connection"] = []string{"close"}
		x.server.toldToClose.Store(true)
	}
}
