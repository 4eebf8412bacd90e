//go:build !go1.27

package wagglesql

import "database/sql/driver"

func wrapRows(inner driver.Rows, h *handle) driver.Rows { return &rows{inner, h} }
