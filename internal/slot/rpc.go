package slot

import "github.com/waggle/waggle"

// RunStream calls the handler of an RPC stream that has entered, and ends the request.
// The stream must call Answered before it sends anything.
//
// A server stream's work up to its first message is like a unary call's, unless
// it is waiting for something to say. After that message, or where the client
// sets the pace, work cannot be told from waiting.
func (s *Slot) RunStream(streams *Streams, class string, clientStreams bool, handler func() error) error {
	defer s.Abort()
	if clientStreams {
		s.Detach()
	}
	s.WatchForStream(streams, class, nil)
	if err := handler(); err != nil {
		s.SetError(err)
		s.Detach()
		return waggle.Interrupted(err)
	}
	s.Answered()
	return nil
}
