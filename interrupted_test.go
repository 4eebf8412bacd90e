package waggle_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func wantInterrupted(t *testing.T, err error) {
	t.Helper()
	wantErr(t, err, waggle.ErrInterrupted)
	for _, refusal := range []error{waggle.ErrOverloaded, waggle.ErrRoomFull, waggle.ErrTooLate, waggle.ErrWaitedTooLong, waggle.ErrStalled} {
		if errors.Is(err, refusal) {
			t.Errorf("%q matches %q, though work ran", err, refusal)
		}
	}
	if _, ok := errors.AsType[*waggle.OverloadError](err); ok {
		t.Errorf("%q is an *OverloadError, though work ran", err)
	}
}

func TestARefusalInsideDoIsNotARefusalOfDo(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, database *waggle.Gate) {
		defer enter(background, t, database).Leave()
		err := waggle.NewGate(waggle.Config{}).Do(background, func(ctx context.Context) error {
			err := database.Do(ctx, sleep(0))
			wantErr(t, err, waggle.ErrOverloaded)
			return &fs.PathError{Op: "save", Path: "order", Err: errors.Join(err, errBroken)}
		})
		wantInterrupted(t, err)
		wantErr(t, err, errBroken)
		if path, ok := errors.AsType[*fs.PathError](err); !ok || path.Op != "save" {
			t.Errorf("%q has lost the function's own error", err)
		}
		if !strings.Contains(err.Error(), "nothing at the gate is moving") {
			t.Errorf("%q has lost its cause", err)
		}
	})
}

func TestWorkThatGetsNoSlotBackIsNotRefused(t *testing.T) {
	for _, pause := range []func(context.Context) error{
		waggle.Yield,
		func(ctx context.Context) error { return waggle.Outside(ctx, sleep(0)) },
		func(ctx context.Context) error {
			return waggle.Outside(ctx, func(context.Context) error { return errBroken })
		},
	} {
		withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
			p := enter(work(time.Second, 0), t, g)
			hog := visit(work(ms, 0), g, time.Minute)
			wantInterrupted(t, pause(p.Context()))
			p.Leave()
			<-hog
		})
	}
}

func TestInterruptedChangesOnlyRefusals(t *testing.T) {
	once := waggle.Interrupted(fmt.Errorf("save: %w", &waggle.OverloadError{Reason: waggle.ErrRoomFull}))
	wantInterrupted(t, once)
	for _, err := range []error{nil, errBroken, context.Canceled, once} {
		if got := waggle.Interrupted(err); got != err { //nolint:errorlint // the very same error
			t.Errorf("%v became %v", err, got)
		}
	}
}
