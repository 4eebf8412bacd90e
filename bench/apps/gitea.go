package main

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"path"
	"regexp"
)

// The repositories hold these packages of Go's, the most popular first.
var giteaPackages = []string{"net/http", "go/types", "crypto/tls"}

// These counts are for each repository. Its pull requests are numbered after its issues.
const (
	giteaIssues  = 80
	giteaPulls   = 5
	giteaCommits = 300
)

func inRepository(rest func(d *dice, pkg string) string) func(*dice) string {
	return func(d *dice) string {
		pkg := giteaPackages[d.popular(len(giteaPackages))-1]
		return "/acme/" + path.Base(pkg) + rest(d, pkg)
	}
}

func repositoryPage(rest string) func(*dice) string {
	return inRepository(func(*dice, string) string { return rest })
}

func repositoryFile(view string) func(*dice) string {
	return inRepository(func(d *dice, pkg string) string { return view + pick(d, d.site.text.packages[pkg]).name })
}

func repositoryItem(format string, number func(*dice) int) func(*dice) string {
	return inRepository(func(d *dice, _ string) string { return fmt.Sprintf(format, number(d)) })
}

func anyPull(d *dice) int { return giteaIssues + d.upTo(giteaPulls) }

// gitea is a team's forge, whose users are all signed in.
var gitea = app{
	name:  "gitea",
	needs: []need{mariadb, {"git", "git"}, {"gitea", "gitea from conda-forge, with its bin directory on PATH"}},
	seed:  seedGitea,
	start: startGitea,
	login: loginForm{
		path: "/user/login", userField: "user_name", passwordField: "password", home: "/user/settings", want: "/user/logout",
		tokenField: "_csrf", token: regexp.MustCompile(`csrfToken: '([^']+)'`),
	}.login,
	kinds: []kind{
		{name: "explore", share: 4, route: "GET /explore/repos", want: "/acme/http", url: at("/explore/repos")},
		{name: "file", share: 10, route: "GET /assets/{file...}", want: "<svg", static: true, url: func(d *dice) string {
			return "/assets/img/" + pick(d, []string{"logo.svg", "favicon.svg"})
		}},
		{name: "dashboard", share: 8, route: "GET /{$}", want: "activity-feed", url: at("/")},
		{name: "repository", share: 14, route: "GET /acme/{repo}", want: "repo-files-table", url: repositoryPage("")},
		{name: "source", share: 13, route: "GET /acme/{repo}/src/{path...}", want: "lines-code", url: repositoryFile("/src/branch/main/")},
		{name: "raw", share: 5, route: "GET /acme/{repo}/raw/{path...}", want: "package ", url: repositoryFile("/raw/branch/main/")},
		{name: "issue list", share: 9, route: "GET /acme/{repo}/issues", want: "issue-title", url: repositoryPage("/issues")},
		{name: "issue", share: 14, route: "GET /acme/{repo}/issues/{n}", want: "comment-body",
			url: repositoryItem("/issues/%d", func(d *dice) int { return d.recent(giteaIssues) })},
		{name: "search", share: 4, route: "GET /acme/{repo}/issues", query: "q", want: `id="issue-list"`,
			url: inRepository(func(d *dice, _ string) string { return "/issues?state=all&q=" + d.word() })},
		{name: "commits", share: 5, route: "GET /acme/{repo}/commits/{ref...}", want: "commits-table",
			url: repositoryItem("/commits/branch/main?page=%d", func(d *dice) int { return d.popular(4) })},
		{name: "pull", share: 5, route: "GET /acme/{repo}/pulls/{n}", want: "comment-body", url: repositoryItem("/pulls/%d", anyPull)},
		{name: "diff", share: 4, route: "GET /acme/{repo}/pulls/{n}/files", want: "diff-file-box", url: repositoryItem("/pulls/%d/files", anyPull)},
		{name: "blame", share: 2, route: "GET /acme/{repo}/blame/{path...}", want: "blame-info", url: repositoryFile("/blame/branch/main/")},
		{name: "comment", share: 3, route: "POST /acme/{repo}/issues/{n}/comments", want: "#issuecomment-",
			url:  repositoryItem("/issues/%d/comments", func(d *dice) int { return d.upTo(giteaIssues) }),
			form: func(d *dice) url.Values { return url.Values{"content": {d.comment()}} }},
	},
}

// startGitea sets no count of workers, because Gitea has none.
func startGitea(ctx context.Context, l *lab, addr string) error {
	if err := l.install("gitea.ini", "gitea.ini", addr); err != nil {
		return err
	}
	return l.serve(ctx, "gitea", l.gitea(ctx, "web"), "tcp", addr)
}

func (l *lab) gitea(ctx context.Context, args ...string) *exec.Cmd {
	return l.command(ctx, "gitea", append([]string{"--work-path", l.state, "--config", l.path("gitea.ini")}, args...)...)
}
