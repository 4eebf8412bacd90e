//go:build unix

package pgtest

import (
	"errors"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// An owner is who runs the server: this user or, as PostgreSQL refuses root, nobody.
type owner struct{ other *syscall.Credential }

func findOwner() (owner, error) {
	if os.Geteuid() != 0 {
		return owner{}, nil
	}
	u, err := user.Lookup("nobody")
	if err != nil {
		return owner{}, err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return owner{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr)
}

func (o owner) chown(path string) error {
	if o.other == nil {
		return nil
	}
	return os.Chown(path, int(o.other.Uid), int(o.other.Gid))
}

// attributes also leave the process group, so that the watchdog outlives a Ctrl-C.
func (o owner) attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: o.other, Setpgid: true}
}
