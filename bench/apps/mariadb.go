package main

import (
	"context"
	"os"
)

var mariadb = need{"mariadb-install-db", "mariadb-server"}

// createDatabase makes the state, and starts a server in it with an empty database named app.
func (l *lab) createDatabase(ctx context.Context) error {
	if err := os.MkdirAll(l.path("tmp"), 0o700); err != nil {
		return err
	}
	if err := l.own(ctx); err != nil {
		return err
	}
	if err := finish(l.command(ctx, mariadb.file, append(l.databaseFlags(), "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...)); err != nil {
		return err
	}
	if err := l.startDatabase(ctx); err != nil {
		return err
	}
	return finish(l.command(ctx, "mariadb", "--no-defaults", "--socket", l.path("db.sock"), "--user=root", "--execute=CREATE DATABASE app CHARACTER SET utf8mb4"))
}

func (l *lab) startDatabase(ctx context.Context) error {
	server := l.command(ctx, "mariadbd", append(l.databaseFlags(), "--skip-networking", "--socket="+l.path("db.sock"))...)
	return l.serve(ctx, "mariadb", server, "unix", l.path("db.sock"))
}

// databaseFlags keep the server apart from any that the machine has.
func (l *lab) databaseFlags() []string {
	return []string{"--no-defaults", "--datadir=" + l.path("db"), "--tmpdir=" + l.path("tmp"), "--innodb-log-file-size=32M"}
}
