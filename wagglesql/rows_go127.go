//go:build go1.27

package wagglesql

import "database/sql/driver"

// wrapRows offers RowsColumnScanner only if the driver does, because database/sql
// then never calls Next.
func wrapRows(inner driver.Rows, h *handle) driver.Rows {
	if scanner, ok := inner.(driver.RowsColumnScanner); ok {
		return &scannerRows{rows{inner, h}, scanner}
	}
	return &rows{inner, h}
}

type scannerRows struct {
	rows
	scanner driver.RowsColumnScanner
}

var _ driver.RowsColumnScanner = (*scannerRows)(nil)

func (r *scannerRows) NextRow() error {
	r.handle.slot.Busy()
	return r.stepped(r.scanner.NextRow())
}

// ScanColumn counts as idle time, since it may call the user's Scanner.
func (r *scannerRows) ScanColumn(scanCtx driver.ScanContext, index int, dest any) error {
	return r.scanner.ScanColumn(scanCtx, index, dest)
}
