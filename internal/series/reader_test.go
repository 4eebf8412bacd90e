package series

import (
	"testing"

	"github.com/waggle/waggle"
)

func TestANilSourceIsNamed(t *testing.T) {
	for _, source := range []waggle.Source{nil, (*waggle.Gate)(nil)} {
		func() {
			defer func() {
				if got := recover(); got != "waggle: source 1 is nil" {
					t.Errorf("a %T panics with %v", source, got)
				}
			}()
			NewReaders([]waggle.Source{waggle.NewGate(waggle.Config{}), source})
		}()
	}
}
