package wagglepgx

import (
	"database/sql/driver"

	"github.com/jackc/pgx/v5"
)

// describe returns a statement's class and features. Its arguments may begin with pgx's options.
func (p *Pool) describe(sql string, args []any) (class, features string) {
	bound := make([]driver.NamedValue, 0, 16)
	for _, arg := range args {
		switch arg := arg.(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
		case pgx.NamedArgs:
			bound = appendNamed(bound, arg)
		case pgx.StrictNamedArgs:
			bound = appendNamed(bound, arg)
		case pgx.QueryRewriter: // only it knows which argument goes where
			return p.classes.Statement(sql, nil)
		default:
			bound = append(bound, driver.NamedValue{Ordinal: len(bound) + 1, Value: arg})
		}
	}
	return p.classes.Statement(sql, bound)
}

func appendNamed(bound []driver.NamedValue, args map[string]any) []driver.NamedValue {
	for name, value := range args {
		bound = append(bound, driver.NamedValue{Name: name, Value: value})
	}
	return bound
}
