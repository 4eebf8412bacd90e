package main

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/load"
)

// host is the site's name on every side, so that pages and cookies do not depend on a port.
const host = "localhost"

// newClient opens as many connections as there are unanswered requests, and follows no redirect.
func newClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 8000, IdleConnTimeout: 15 * time.Second, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       2 * time.Minute,
	}
}

// play sends each request at its time, however many are unanswered.
func play(ctx context.Context, addr string, requests []request) ([]load.Outcome, error) {
	client := newClient()
	defer client.CloseIdleConnections()
	outcomes := make([]load.Outcome, len(requests))
	var senders sync.WaitGroup
	start := time.Now()
	for i, r := range requests {
		planned := start.Add(r.At)
		if sleep(ctx, time.Until(planned)) != nil {
			break
		}
		senders.Go(func() { outcomes[i] = send(ctx, client, addr, r, planned) })
	}
	senders.Wait()
	return outcomes, ctx.Err()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

var pages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// send makes a request, times it from when it was planned, and checks the answer.
func send(ctx context.Context, client *http.Client, addr string, r request, planned time.Time) load.Outcome {
	o := load.Outcome{Lag: time.Since(planned)}
	page := pages.Get().(*bytes.Buffer)
	defer pages.Put(page)
	page.Reset()
	status, location, err := exchange(ctx, client, addr, r, page)
	o.Status, o.Latency = status, time.Since(planned)
	if err == nil {
		err = r.check(status, location, page.Bytes())
	}
	if err != nil {
		o.Fault = fmt.Sprintf("%s %s: %v", r.Method, r.Path, err)
	}
	return o
}

func (r request) build(ctx context.Context, addr string) (*http.Request, error) {
	out, err := http.NewRequestWithContext(ctx, r.Method, "http://"+addr+r.Path, strings.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	out.Host = host
	out.Header.Set("Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8")
	if r.cookie != "" {
		out.Header.Set("Cookie", r.cookie)
	}
	if r.Body != "" {
		out.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return out, nil
}

func exchange(ctx context.Context, client *http.Client, addr string, r request, page io.Writer) (status int, location string, _ error) {
	out, err := r.build(ctx, addr)
	if err != nil {
		return 0, "", err
	}
	response, err := client.Do(out)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	if _, err := io.Copy(page, response.Body); err != nil {
		return 0, "", err
	}
	return response.StatusCode, response.Header.Get("Location"), nil
}

func (r request) check(status int, location string, page []byte) error {
	switch {
	case status == http.StatusOK && bytes.Contains(page, []byte(r.want)):
	case status/100 == 3 && r.Method == http.MethodPost && strings.Contains(location, r.want):
	default:
		return fmt.Errorf("want %q, got status %d, location %q and %d bytes: %.120q", r.want, status, location, len(page), page)
	}
	return nil
}

// A session is a user who has signed in.
type session struct {
	cookie            string
	tokenField, token string // what forms carry against forgery
}

// A loginForm says how to sign in to an application.
type loginForm struct {
	path, userField, passwordField string
	tokenField                     string
	token                          *regexp.Regexp // finds the token in a page, if forms need one
	home, want                     string         // a page, and what only a signed-in user sees in it
}

func (f loginForm) login(ctx context.Context, addr, user string) (session, error) {
	client := newClient()
	defer client.CloseIdleConnections()
	client.Jar, _ = cookiejar.New(nil) // it has no way to fail
	s := session{tokenField: f.tokenField}
	var page bytes.Buffer
	visit := func(method, path, body string) error {
		page.Reset()
		_, _, err := exchange(ctx, client, addr, request{Request: load.Request{Method: method, Path: path, Body: body}}, &page)
		if f.token != nil {
			if found := f.token.FindSubmatch(page.Bytes()); found != nil {
				s.token = html.UnescapeString(string(found[1]))
			}
		}
		return err
	}
	if err := visit(http.MethodGet, f.path, ""); err != nil {
		return s, err
	}
	form := url.Values{f.userField: {user}, f.passwordField: {password}}
	if f.token != nil {
		form.Set(f.tokenField, s.token)
	}
	if err := visit(http.MethodPost, f.path, form.Encode()); err != nil {
		return s, err
	}
	if err := visit(http.MethodGet, f.home, ""); err != nil {
		return s, err
	}
	if !strings.Contains(page.String(), f.want) {
		return s, fmt.Errorf("%s does not show that %s is signed in: %.200q", f.home, user, page.String())
	}
	var cookies []string
	for _, c := range client.Jar.Cookies(&url.URL{Scheme: "http", Host: host, Path: f.home}) {
		cookies = append(cookies, c.String())
	}
	s.cookie = strings.Join(cookies, "; ")
	return s, nil
}
