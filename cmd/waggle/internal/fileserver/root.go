package fileserver

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// A root confines names to whichever directory is at a path now. An [os.Root]
// alone would stay with the old directory when a deploy replaces it.
type root struct {
	path string

	mu   sync.RWMutex // held for reading while dir is in use
	dir  *os.Root
	info fs.FileInfo // of dir
}

func openRoot(dir string) (*root, error) {
	if dir == "" {
		return nil, errors.New("the name is empty")
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	// The trailing separator makes opening a FIFO fail instead of block.
	r := &root{path: abs + string(filepath.Separator)}
	return r, r.reopen()
}

func (r *root) reopen() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir, err := os.OpenRoot(r.path)
	if err != nil {
		return err
	}
	info, err := dir.Stat(".")
	if err != nil {
		dir.Close()
		return err
	}
	if r.dir != nil {
		r.dir.Close()
	}
	r.dir, r.info = dir, info
	return nil
}

func (r *root) close() {
	r.mu.RLock() // not Lock, which would wait for a read that hangs
	defer r.mu.RUnlock()
	r.dir.Close()
}

// inRoot calls op on name, which is clean and begins with a slash.
func inRoot[T any](r *root, name string, op func(*os.Root, string) (T, error)) (none T, _ error) {
	now, err := os.Stat(r.path)
	if err != nil {
		return none, orNotExist(err)
	}
	r.mu.RLock()
	if !os.SameFile(now, r.info) {
		r.mu.RUnlock()
		if err := r.reopen(); err != nil {
			return none, orNotExist(err)
		}
		r.mu.RLock()
	}
	defer r.mu.RUnlock()
	if name == "/" {
		name = "/."
	}
	result, err := op(r.dir, name[1:])
	if err != nil {
		return none, orNotExist(err)
	}
	return result, nil
}

func (r *root) stat(name string) (fs.FileInfo, error) { return inRoot(r, name, (*os.Root).Stat) }

// open opens a regular file or a directory. Anything else does not exist.
func (r *root) open(name string) (*os.File, fs.FileInfo, error) {
	f, err := inRoot(r, name, func(dir *os.Root, name string) (*os.File, error) {
		// The flags keep a FIFO from blocking the open, and a terminal from becoming the controlling one.
		return dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	})
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !servable(info.Mode()) {
		err = fs.ErrNotExist
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

func servable(mode fs.FileMode) bool { return mode.IsRegular() || mode.IsDir() }

// orNotExist returns [fs.ErrNotExist] if err says that a name leads to no file.
func orNotExist(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok { // os.Root's own refusal, of a name that escapes
		return fs.ErrNotExist
	}
	switch errno {
	case syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG,
		syscall.EINVAL, syscall.EILSEQ, // bytes that no name may have
		syscall.ENXIO, syscall.EOPNOTSUPP: // a socket
		return fs.ErrNotExist
	default:
		return err
	}
}
