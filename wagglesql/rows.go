package wagglesql

import (
	"database/sql/driver"
	"io"
	"reflect"
)

// rows tell the gate when their reader is waiting for the database, and when it
// is in its own code. Where the driver's rows lack an optional method, these
// answer what database/sql would assume.
type rows struct {
	inner  driver.Rows
	handle *handle
}

var _ interface {
	driver.RowsNextResultSet
	driver.RowsColumnTypeScanType
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeLength
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
} = (*rows)(nil)

func (r *rows) Columns() []string { return r.inner.Columns() }

func (r *rows) Next(dest []driver.Value) error {
	r.handle.slot.Busy()
	return r.stepped(r.inner.Next(dest))
}

// stepped takes the result of moving to the next row or result set.
func (r *rows) stepped(err error) error {
	if err != io.EOF { //nolint:errorlint // as database/sql compares it
		r.handle.slot.SetError(err)
	}
	r.handle.slot.Idle()
	return err
}

func (r *rows) Close() error {
	r.handle.slot.Busy()
	err := r.inner.Close()
	r.handle.slot.SetError(err)
	r.handle.finish()
	return err
}

func (r *rows) HasNextResultSet() bool {
	inner, ok := r.inner.(driver.RowsNextResultSet)
	return ok && inner.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	inner, ok := r.inner.(driver.RowsNextResultSet)
	if !ok {
		return io.EOF
	}
	r.handle.slot.Busy()
	return r.stepped(inner.NextResultSet())
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	if inner, ok := r.inner.(driver.RowsColumnTypeScanType); ok {
		return inner.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string {
	if inner, ok := r.inner.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return inner.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	if inner, ok := r.inner.(driver.RowsColumnTypeLength); ok {
		return inner.ColumnTypeLength(i)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	if inner, ok := r.inner.(driver.RowsColumnTypeNullable); ok {
		return inner.ColumnTypeNullable(i)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if inner, ok := r.inner.(driver.RowsColumnTypePrecisionScale); ok {
		return inner.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}
