package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"
)

const (
	wordpressPosts      = 2000
	wordpressCategories = 12
	wordpressTags       = 100
	wordpressPages      = 6
	phpFPM              = "/usr/sbin/php-fpm[0-9]*"
)

// published is the date of post n, counted from 1. There is one a day.
func published(n int) time.Time { return time.Date(2019, time.January, n, 9, 0, 0, 0, time.UTC) }

// wordpress is a magazine with no page cache. Its readers are anonymous, and its editors are signed in.
var wordpress = app{
	name: "wordpress",
	needs: []need{
		mariadb, {"/usr/share/wordpress/wp-includes/version.php", "wordpress"},
		{"/usr/share/wordpress/wp-content/themes/twentytwentythree", "wordpress-theme-twentytwentythree"},
		{phpFPM, "php-fpm"}, {"php", "php-cli"}, {"/usr/lib/php/*/mysqli.so", "php-mysql"},
		{"/usr/lib/php/*/simplexml.so", "php-xml"}, {"/usr/lib/php/*/mbstring.so", "php-mbstring"}, {"nginx", "nginx"},
	},
	seed:  seedWordPress,
	start: startWordPress,
	login: loginForm{path: "/wp-login.php", userField: "log", passwordField: "pwd", home: "/wp-admin/profile.php", want: "action=logout"}.login,
	kinds: []kind{
		{name: "page", share: 5, route: "GET /{page}/{$}", want: "wp-block-post-content", anonymous: true, url: func(d *dice) string {
			return fmt.Sprintf("/about-%d/", d.popular(wordpressPages))
		}},
		{name: "file", share: 15, route: "GET /wp-includes/{dir}/{file}", want: "{", static: true, url: func(d *dice) string {
			return "/wp-includes/" + pick(d, []string{"css/classic-themes.min.css", "js/wp-emoji-release.min.js", "js/comment-reply.min.js"})
		}},
		{name: "post", share: 38, route: "GET /{year}/{month}/{day}/{post}/{$}", want: "wp-block-post-content", anonymous: true, url: func(d *dice) string {
			n := d.recent(wordpressPosts)
			return fmt.Sprintf("/%s/story-%d/", published(n).Format("2006/01/02"), n)
		}},
		{name: "home", share: 12, route: "GET /{$}", want: "wp-block-post-excerpt", anonymous: true, url: at("/")},
		{name: "category", share: 6, route: "GET /category/{name}/{$}", want: "wp-block-post-excerpt", anonymous: true, url: func(d *dice) string {
			return fmt.Sprintf("/category/section-%d/", d.popular(wordpressCategories))
		}},
		{name: "tag", share: 4, route: "GET /tag/{name}/{$}", want: "wp-block-post-excerpt", anonymous: true, url: func(d *dice) string {
			return fmt.Sprintf("/tag/topic-%d/", d.popular(wordpressTags))
		}},
		{name: "search", share: 6, route: "GET /{$}", query: "s", want: "wp-block-post-excerpt", anonymous: true, url: func(d *dice) string { return "/?s=" + d.word() }},
		{name: "feed", share: 5, route: "GET /feed/{$}", want: "<item>", anonymous: true, url: at("/feed/")},
		{name: "api", share: 3, route: "GET /wp-json/wp/v2/posts", want: `"excerpt"`, anonymous: true, url: func(d *dice) string {
			return fmt.Sprint("/wp-json/wp/v2/posts?_embed&per_page=20&page=", d.popular(20))
		}},
		{name: "sitemap", share: 1, route: "GET /wp-sitemap-posts-post-1.xml", want: "</urlset>", anonymous: true, url: at("/wp-sitemap-posts-post-1.xml")},
		{name: "admin list", share: 3, route: "GET /wp-admin/edit.php", want: "row-title", url: func(d *dice) string {
			return fmt.Sprint("/wp-admin/edit.php?post_type=post&all_posts=1&paged=", d.popular(5))
		}},
		{name: "comment", share: 2, route: "POST /wp-comments-post.php", want: "#comment-", anonymous: true, url: at("/wp-comments-post.php"),
			form: func(d *dice) url.Values {
				reader := fmt.Sprint("visitor", d.upTo(10_000))
				return url.Values{"comment_post_ID": {strconv.Itoa(d.recent(wordpressPosts))}, "author": {reader}, "email": {reader + "@example.test"}, "comment": {d.comment()}}
			}},
	},
}

func seedWordPress(ctx context.Context, l *lab, d *dice) error {
	content, err := json.Marshal(struct {
		Password                  string
		Editors, Categories, Tags int
		First                     int64
		Posts, Pages              []thread
	}{password, signedIn, wordpressCategories, wordpressTags, published(1).Unix(), d.threads(wordpressPosts, 20, 25), d.threads(wordpressPages, 9, 0)})
	if err != nil {
		return err
	}
	if err := finish(l.command(ctx, "cp", "-rL", "/usr/share/wordpress", "wordpress"), l.command(ctx, "mkdir", "wordpress/wp-content/mu-plugins")); err != nil {
		return err
	}
	if err := errors.Join(l.write("content.json", content), l.install("wordpress-seed.php", "seed.php", ""), configureWordPress(l, "")); err != nil {
		return err
	}
	return finish(l.command(ctx, "php", "seed.php", "content.json"))
}

func configureWordPress(l *lab, addr string) error {
	return errors.Join(
		l.install("wordpress-config.php", "wordpress/wp-config.php", addr),
		l.install("wordpress-offline.php", "wordpress/wp-content/mu-plugins/offline.php", addr),
		l.install("wordpress-fpm.conf", "fpm.conf", addr),
		l.install("wordpress-nginx.conf", "nginx.conf", addr),
	)
}

func startWordPress(ctx context.Context, l *lab, addr string) error {
	if err := configureWordPress(l, addr); err != nil {
		return err
	}
	if err := l.serve(ctx, "php-fpm", l.command(ctx, phpFPM, "--nodaemonize", "--force-stderr", "--fpm-config", l.path("fpm.conf")), "unix", l.path("fpm.sock")); err != nil {
		return err
	}
	return l.serve(ctx, "nginx", l.command(ctx, "nginx", "-e", "stderr", "-p", l.state, "-c", l.path("nginx.conf")), "tcp", addr)
}
