//go:build !unix

package pgtest

import (
	"fmt"
	"syscall"
)

type owner struct{}

func findOwner() (owner, error) {
	return owner{}, fmt.Errorf("%w (and tests start it only on Unix)", ErrNotInstalled)
}

func (owner) chown(string) error               { return nil }
func (owner) attributes() *syscall.SysProcAttr { return nil }
