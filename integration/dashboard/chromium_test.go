package dashboard_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// patience is how long anything may take on a busy machine.
const patience = 90 * time.Second

// newBrowser starts headless Chromium.
func newBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs chromium")
	} else if err != nil {
		t.Fatal(err)
	}
	ctx, stopTimer := context.WithTimeout(context.WithoutCancel(t.Context()), 3*patience)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopTimer()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// A tab is a page in the browser. Any message in its console fails the test.
type tab struct {
	t        *testing.T
	ctx      context.Context
	isCutOff *atomic.Bool // excuses failed requests
}

func newTab(browser context.Context, t *testing.T, url string) tab {
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	b := tab{t, ctx, new(atomic.Bool)}
	var listener sync.WaitGroup
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Source != "network" || !b.isCutOff.Load()) {
				t.Errorf("in the console: %v", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listener.Wait()
	})
	b.do(chromedp.EmulateViewport(1280, 900))
	// Of several windows, only one would have the focus.
	must(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}))
	b.do(chromedp.Navigate(url))
	return b
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// text returns the value of a JavaScript expression as a string.
func (b tab) text(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return text
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// press uses the keyboard, as a refresh could move a button from under the pointer.
func (b tab) press(selector string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(kb.Enter))
}

// await waits until a JavaScript expression is true.
func (b tab) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		// Not chromedp.Poll, which needs an eval that the page's policy forbids.
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("!!("+expression+")"))
		if holds {
			return
		}
		if err != nil || time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("never true (%v): %s\nThe page says:\n%s", err, expression, text)
		}
	}
}

// awaitText waits until a visible element's text matches a regular expression.
func (b tab) awaitText(selector, pattern string) {
	b.t.Helper()
	quoted, _ := json.Marshal([]string{selector, pattern}) // strings always encode
	b.await(fmt.Sprintf(`(([s, p]) => [...document.querySelectorAll(s)].some((e) => e.checkVisibility() && RegExp(p).test(e.textContent)))(%s)`, quoted))
}

func (b tab) prefer(colorScheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: colorScheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// screenshot saves a picture of the page, if go test was given -artifacts.
func (b tab) screenshot(name string) {
	b.t.Helper()
	if flag.Lookup("test.artifacts").Value.String() != "true" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), png, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
