package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// An app is an application, with its content and its users' requests.
type app struct {
	name  string
	needs []need
	kinds []kind
	// seed installs the application in the lab's state and fills its database.
	seed func(ctx context.Context, l *lab, d *dice) error
	// start serves seeded state at addr.
	start func(ctx context.Context, l *lab, addr string) error
	login func(ctx context.Context, addr, user string) (session, error)
}

const (
	// signedIn is how many users have a session. They are user1, user2 and so on.
	signedIn = 6
	// password is every seeded user's.
	password = "bench-password"
	// seedVersion is to be raised when Go code changes what is seeded.
	seedVersion = 1
)

// A site is a running application.
type site struct {
	app      app
	addr     string
	text     *corpus
	sessions []session
	serial   int // counts writes, so that no two are the same
}

// open starts the application on a copy of its seeded state, and signs its users in.
func (l *lab) open(ctx context.Context, a app, cache string) (s *site, err error) {
	s = &site{app: a}
	if s.text, err = readCorpus(ctx); err != nil {
		return nil, err
	}
	if err := l.restore(ctx, s, cache); err != nil {
		return nil, err
	}
	log.Println("starting", a.name)
	if err := l.startDatabase(ctx); err != nil {
		return nil, err
	}
	if s.addr, err = freeAddress(ctx); err != nil {
		return nil, err
	}
	if err := a.start(ctx, l, s.addr); err != nil {
		return nil, err
	}
	for i := range signedIn {
		user, err := a.login(ctx, s.addr, fmt.Sprint("user", i+1))
		if err != nil {
			return nil, fmt.Errorf("signing in: %w", err)
		}
		s.sessions = append(s.sessions, user)
	}
	return s, nil
}

// restore fills the lab's state from the cache, or seeds it and fills the cache.
func (l *lab) restore(ctx context.Context, s *site, cache string) error {
	saved, stampFile, want := filepath.Join(cache, "state"), filepath.Join(cache, "stamp"), stamp(s.app)
	if have, _ := os.ReadFile(stampFile); bytes.Equal(have, want) {
		if err := finish(exec.CommandContext(ctx, "cp", "-a", saved, l.state)); err != nil {
			return err
		}
		return l.own(ctx)
	}
	log.Println("seeding", s.app.name)
	if err := l.createDatabase(ctx); err != nil {
		return err
	}
	if err := s.app.seed(ctx, l, s.dice(0, seeding)); err != nil {
		return err
	}
	l.stop()
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	if err := finish(exec.CommandContext(ctx, "rm", "-rf", stampFile, saved), exec.CommandContext(ctx, "cp", "-a", l.state, saved)); err != nil {
		return err
	}
	return os.WriteFile(stampFile, want, 0o600)
}

// stamp changes when the seeded state is out of date. It has the day in it,
// because pages of recent activity would empty as the content aged.
func stamp(a app) []byte {
	sum := sha256.New()
	fmt.Fprintln(sum, seedVersion, time.Now().Format(time.DateOnly))
	scripts, _ := fs.Glob(setup, "setup/"+a.name+"-seed.*")
	for _, name := range scripts {
		script, _ := setup.ReadFile(name)
		sum.Write(script)
	}
	for _, n := range a.needs {
		if info, err := os.Stat(find(n.file)); err == nil {
			fmt.Fprintln(sum, info.Size(), info.ModTime().Unix())
		}
	}
	return fmt.Appendf(nil, "%x\n", sum.Sum(nil))
}
