package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// seedGitea goes through Gitea's API, apart from the commits, which git imports.
func seedGitea(ctx context.Context, l *lab, d *dice) error {
	addr, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	if err := startGitea(ctx, l, addr); err != nil {
		return err
	}
	admin := l.gitea(ctx, "admin", "user", "create", "--admin", "--username", "acme", "--email", "acme@example.test", "--password", password, "--access-token")
	out, err := admin.CombinedOutput()
	_, token, found := strings.Cut(string(out), "successfully created... ")
	if err != nil || !found {
		return fmt.Errorf("%s gave no token: %s", admin, out)
	}
	api := giteaAPI{addr: addr, token: strings.Fields(token)[0]}
	for i := range signedIn {
		user := fmt.Sprint("user", i+1)
		api.call(ctx, "acme", "POST", "/admin/users", fields{Username: user, Email: user + "@example.test", Password: password, MustChange: new(false)})
	}
	anyone := func() string { return fmt.Sprint("user", d.upTo(signedIn)) }
	for _, pkg := range giteaPackages {
		name := "acme/" + path.Base(pkg)
		repo, dir := "/repos/"+name, l.path("repositories/"+name+".git")
		load := l.command(ctx, "git", "-C", dir, "fast-import", "--quiet")
		load.Stdin = d.history(d.site.text.packages[pkg])
		if err := finish(l.command(ctx, "git", "init", "--bare", "--initial-branch=main", dir), load); err != nil {
			return err
		}
		api.call(ctx, "acme", "POST", "/admin/unadopted/"+name, fields{})
		api.call(ctx, "acme", "PATCH", repo, fields{Private: new(false)})
		for i := range signedIn {
			api.call(ctx, fmt.Sprint("user", i+1), "PUT", repo+"/subscription", fields{})
		}
		for i, t := range d.threads(giteaIssues+giteaPulls, 4, 8) {
			if i < giteaIssues {
				api.call(ctx, anyone(), "POST", repo+"/issues", fields{Title: t.Title, Body: t.Body})
			} else {
				api.call(ctx, "acme", "POST", repo+"/pulls", fields{Title: t.Title, Body: t.Body, Base: "main", Head: fmt.Sprint("change", i-giteaIssues)})
			}
			for _, comment := range t.Comments {
				api.call(ctx, anyone(), "POST", fmt.Sprintf("%s/issues/%d/comments", repo, i+1), fields{Body: comment})
			}
		}
	}
	if api.err != nil {
		return api.err
	}
	return finish(l.gitea(ctx, "manager", "flush-queues", "--timeout", "5m"))
}

// fields are those that the seeding calls send.
type fields struct {
	Username   string `json:"username,omitempty"`
	Email      string `json:"email,omitempty"`
	Password   string `json:"password,omitempty"`
	MustChange *bool  `json:"must_change_password,omitempty"`
	Private    *bool  `json:"private,omitempty"`
	Title      string `json:"title,omitempty"`
	Body       string `json:"body,omitempty"`
	Base       string `json:"base,omitempty"`
	Head       string `json:"head,omitempty"`
}

// A giteaAPI keeps its first error, and makes no call after it.
type giteaAPI struct {
	addr, token string
	err         error
}

func (g *giteaAPI) call(ctx context.Context, user, method, path string, f fields) {
	if g.err != nil {
		return
	}
	body, _ := json.Marshal(f) // strings and booleans cannot fail
	var r *http.Request
	if r, g.err = http.NewRequestWithContext(ctx, method, "http://"+g.addr+"/api/v1"+path, bytes.NewReader(body)); g.err != nil {
		return
	}
	r.Header = http.Header{"Authorization": {"token " + g.token}, "Sudo": {user}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(r)
	if g.err = err; err != nil {
		return
	}
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode/100 != 2 {
		g.err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
}

// history returns input for git fast-import: the files, many small changes to
// them on main, and a branch for each pull request.
func (d *dice) history(files []sourceFile) io.Reader {
	var out bytes.Buffer
	when := time.Now().AddDate(0, 0, -giteaCommits-1)
	commit := func(branch, from string, changed ...sourceFile) {
		when = when.Add(20 * time.Hour)
		message, user := d.title(), d.upTo(signedIn)
		fmt.Fprintf(&out, "commit refs/heads/%s\ncommitter user%d <user%[2]d@example.test> %d +0000\ndata %d\n%s\n%s", branch, user, when.Unix(), len(message), message, from)
		for _, f := range changed {
			text := strings.Join(f.lines, "\n")
			fmt.Fprintf(&out, "M 644 inline %s\ndata %d\n%s\n", f.name, len(text), text)
		}
	}
	change := func(files []sourceFile) sourceFile {
		f := &files[d.IntN(len(files))]
		f.lines = slices.Clone(f.lines)
		for range d.upTo(4) {
			f.lines = slices.Insert(f.lines, d.IntN(len(f.lines)), "// "+pick(d, d.site.text.sentences))
		}
		return *f
	}
	files = slices.Clone(files)
	commit("main", "", append(slices.Clone(files), sourceFile{"README.md", []string{"# " + d.title(), "", d.prose(6, 10)}})...)
	for range giteaCommits {
		commit("main", "", change(files))
	}
	for i := range giteaPulls {
		branch, from := slices.Clone(files), "from refs/heads/main\n"
		for range 1 + 2*i {
			commit(fmt.Sprint("change", i), from, change(branch))
			from = ""
		}
	}
	return &out
}
