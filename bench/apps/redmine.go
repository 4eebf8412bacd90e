package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
)

const (
	redmineProjects = 8
	redmineIssues   = 5000
	redmineWiki     = 15 // pages in each project
)

func inProject(rest string) func(*dice) string {
	return func(d *dice) string { return fmt.Sprintf("/projects/project%d%s", d.popular(redmineProjects), rest) }
}

// redmine is a company's tracker, whose users are all signed in.
var redmine = app{
	name: "redmine",
	needs: []need{
		mariadb, {"/usr/share/redmine/Gemfile", "redmine"}, {"/usr/share/doc/redmine-mysql", "redmine-mysql"}, {"/usr/bin/puma", "puma"},
	},
	seed:  seedRedmine,
	start: startRedmine,
	login: loginForm{
		path: "/login", userField: "username", passwordField: "password", home: "/my/account", want: `class="logout"`,
		tokenField: "authenticity_token", token: regexp.MustCompile(`name="csrf-token" content="([^"]+)"`),
	}.login,
	kinds: []kind{
		{name: "home", share: 5, route: "GET /{$}", want: "controller-welcome", url: at("/")},
		{name: "file", share: 10, route: "GET /stylesheets/{file}", want: "{", static: true, url: func(d *dice) string {
			return "/stylesheets/" + pick(d, []string{"application.css", "responsive.css", "context_menu.css"})
		}},
		{name: "issue", share: 30, route: "GET /issues/{id}", want: `class="description"`, url: func(d *dice) string {
			return fmt.Sprint("/issues/", d.recent(redmineIssues))
		}},
		{name: "issue list", share: 16, route: "GET /projects/{project}/issues", want: `<td class="subject">`, url: func(d *dice) string {
			return inProject("/issues" + pick(d, []string{"", "", "?page=2", "?set_filter=1&tracker_id=1", "?set_filter=1&status_id=*&sort=updated_on%3Adesc"}))(d)
		}},
		{name: "my page", share: 6, route: "GET /my/page", want: `<td class="subject">`, url: at("/my/page")},
		{name: "project", share: 5, route: "GET /projects/{project}", want: `class="issues box"`, url: inProject("")},
		{name: "wiki", share: 8, route: "GET /projects/{project}/wiki/{page}", want: "wiki wiki-page", url: func(d *dice) string {
			return inProject(fmt.Sprint("/wiki/Page", d.popular(redmineWiki)))(d)
		}},
		{name: "search", share: 5, route: "GET /search", want: `<span class="highlight`, url: func(d *dice) string { return "/search?q=" + d.word() }},
		{name: "activity", share: 3, route: "GET /projects/{project}/activity", want: `<span class="time">`, url: inProject("/activity")},
		{name: "roadmap", share: 2, route: "GET /projects/{project}/roadmap", want: "related-issues", url: inProject("/roadmap")},
		{name: "time report", share: 2, route: "GET /projects/{project}/time_entries/report", want: `id="time-report"`,
			url: inProject("/time_entries/report?columns=month&criteria%5B%5D=user&criteria%5B%5D=activity")},
		{name: "gantt", share: 1, route: "GET /projects/{project}/issues/gantt", want: "issue-subject", url: inProject("/issues/gantt")},
		{name: "export", share: 1, route: "GET /projects/{project}/issues.csv", want: "#,Tracker,", url: inProject("/issues.csv")},
		{name: "add note", share: 4, route: "POST /issues/{id}", want: host + "/issues/",
			url:  func(d *dice) string { return fmt.Sprint("/issues/", d.upTo(redmineIssues)) },
			form: func(d *dice) url.Values { return url.Values{"_method": {"patch"}, "issue[notes]": {d.comment()}} }},
		{name: "new issue", share: 2, route: "POST /projects/{project}/issues", want: host + "/issues/", url: inProject("/issues"),
			form: func(d *dice) url.Values {
				return url.Values{"issue[tracker_id]": {"1"}, "issue[subject]": {d.title()}, "issue[description]": {d.prose(1, 3)}}
			}},
	},
}

func seedRedmine(ctx context.Context, l *lab, d *dice) error {
	content, err := json.Marshal(struct {
		Password     string
		Projects     int
		Issues, Wiki []thread
	}{password, redmineProjects, d.threads(redmineIssues, 4, 12), d.threads(redmineProjects*redmineWiki, 18, 0)})
	if err != nil {
		return err
	}
	// The links that are removed lead to the machine's own instance.
	if err := finish(
		l.command(ctx, "cp", "-r", "/usr/share/redmine", "redmine"),
		l.command(ctx, "rm", "redmine/instances", "redmine/Gemfile.lock", "redmine/config/database.yml"),
		l.command(ctx, "mkdir", "-p", "redmine/instances/default/config", "redmine/instances/default/log", "redmine/instances/default/tmp"),
	); err != nil {
		return err
	}
	if err := errors.Join(
		l.write("content.json", content),
		l.write("redmine/Gemfile.local", []byte("gem 'mysql2', '~> 0.5.0'\ngem 'puma'\n")),
		l.write("redmine/instances/default/config/secret_key.txt", []byte(password)),
		l.install("redmine-seed.rb", "seed.rb", ""),
		configureRedmine(l),
	); err != nil {
		return err
	}
	return finish(l.ruby(ctx, "/usr/bin/rake", "db:migrate"), l.ruby(ctx, l.path("seed.rb"), l.path("content.json")))
}

func configureRedmine(l *lab) error {
	return l.install("redmine-database.yml", "redmine/instances/default/config/database.yml", "")
}

// startRedmine follows Puma's guide to deployment: a worker for each core, with five threads.
func startRedmine(ctx context.Context, l *lab, addr string) error {
	if err := configureRedmine(l); err != nil {
		return err
	}
	puma := l.ruby(ctx, "/usr/bin/puma", "--bind", "tcp://"+addr, "--environment", "production",
		"--workers", strconv.Itoa(runtime.NumCPU()), "--threads", "5:5", "--preload")
	puma.Env = append(puma.Env, "RAILS_LOG_TO_STDOUT=1")
	return l.serve(ctx, "puma", puma, "tcp", addr)
}

func (l *lab) ruby(ctx context.Context, args ...string) *exec.Cmd {
	c := l.command(ctx, "/usr/bin/ruby", append([]string{"-rbundler/setup"}, args...)...)
	c.Dir, c.Env = l.path("redmine"), append(c.Env, "RAILS_ENV=production")
	return c
}
