package wagglesql

// database/sql checks arguments before a handle knows which connection it will
// use. So a handle accepts them all, and they are converted here, in the order
// that the driver package documents.

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
)

// withArgs calls f with args as the driver wants them. The stmt may be nil.
func withArgs[R any](conn driver.Conn, stmt driver.Stmt, args []driver.NamedValue, f func([]driver.NamedValue) (R, error)) (none R, _ error) {
	want := -1
	if stmt != nil {
		want = stmt.NumInput()
	}
	kept := args[:0]
	for _, arg := range args {
		arg.Ordinal = len(kept) + 1
		kept = append(kept, arg)
		switch err := convert(conn, stmt, want, &kept[len(kept)-1]); {
		case errors.Is(err, driver.ErrRemoveArgument):
			kept = kept[:len(kept)-1]
		case err != nil && arg.Name != "":
			return none, fmt.Errorf("sql: converting argument with name %q type: %w", arg.Name, err)
		case err != nil:
			return none, fmt.Errorf("sql: converting argument $%d type: %w", arg.Ordinal, err)
		}
	}
	if want != -1 && len(kept) != want {
		return none, fmt.Errorf("sql: expected %d arguments, got %d", want, len(kept))
	}
	return f(kept)
}

// withValues is withArgs for a driver that knows neither names nor contexts.
func withValues[R any](ctx context.Context, conn driver.Conn, stmt driver.Stmt, args []driver.NamedValue, f func([]driver.Value) (R, error)) (R, error) {
	return withArgs(conn, stmt, args, func(args []driver.NamedValue) (none R, _ error) {
		values := make([]driver.Value, len(args))
		for i, arg := range args {
			if arg.Name != "" {
				return none, errors.New("sql: driver does not support the use of Named Parameters")
			}
			values[i] = arg.Value
		}
		if err := ctx.Err(); err != nil {
			return none, err
		}
		return f(values)
	})
}

func convert(conn driver.Conn, stmt driver.Stmt, want int, arg *driver.NamedValue) (err error) {
	checker, ok := stmt.(driver.NamedValueChecker)
	if !ok {
		checker, ok = conn.(driver.NamedValueChecker)
	}
	if ok {
		if err := checker.CheckNamedValue(arg); !errors.Is(err, driver.ErrSkip) {
			return err
		}
	}
	if columns, ok := stmt.(driver.ColumnConverter); ok { //nolint:staticcheck // drivers still have it
		if want >= 0 && arg.Ordinal > want {
			return nil // one too many, which is reported later
		}
		if err := convertForColumn(columns.ColumnConverter(arg.Ordinal-1), arg); !errors.Is(err, driver.ErrSkip) {
			return err
		}
	}
	arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value)
	return err
}

func convertForColumn(column driver.ValueConverter, arg *driver.NamedValue) (err error) {
	if _, ok := arg.Value.(driver.Valuer); ok {
		if arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value); err != nil {
			return err
		}
	}
	value, err := column.ConvertValue(arg.Value)
	if err != nil {
		return err
	}
	if !driver.IsValue(value) {
		return fmt.Errorf("driver ColumnConverter error converted %T to unsupported type %T", arg.Value, value)
	}
	arg.Value = value
	return nil
}
