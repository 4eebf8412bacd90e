// Package sql_test runs wagglesql and wagglepgx against real drivers and servers.
// A test whose server is not installed is skipped, unless CI is set.
package sql_test
