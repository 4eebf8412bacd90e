package sqlclass

import (
	"database/sql"
	"database/sql/driver"
	"testing"
)

type valuer []int

func (valuer) Value() (driver.Value, error) { panic("Value was called") }

func TestSizes(t *testing.T) {
	var cycle any
	cycle = &cycle
	for _, c := range []struct {
		statement, want string
		args            []any
	}{
		{"SELECT * FROM t WHERE pin = 1234 AND note = 'limit 5' -- limit 6", "", nil},
		{"SELECT * FROM t LIMIT 50 OFFSET 0", "(limit)=50&(offset)=0", nil},
		{"select * from t limit 200, 10", "(limit)=10&(offset)=200", nil},
		{"SELECT * FROM t WHERE a = ? AND b = '?' LIMIT ?, ?", "(limit)=9&(offset)=8", []any{7, 8, uint8(9)}},
		{"SELECT * FROM t WHERE a = ?2 LIMIT ? OFFSET ?1", "(limit)=9&(offset)=7", []any{7, 8, 9}},
		{`SELECT * FROM "t" WHERE a = $1 LIMIT $3::int OFFSET CAST($2 AS int)`, "(limit)=9&(offset)=8", []any{7, "8", new(int32(9))}},
		{"SELECT * FROM t OFFSET 5 ROWS FETCH NEXT ($1) ROWS ONLY", "(limit)=30&(offset)=5", []any{sql.NullInt32{Int32: 30, Valid: true}}},
		{"SELECT 1 FETCH FIRST ROW ONLY; SELECT 1234", "", nil},
		{"SELECT * FROM t LIMIT @limit OFFSET :offset", "(limit)=3&(offset)=4", []any{sql.Named("offset", 4), sql.Named("limit", 3)}},
		{"SELECT * FROM t LIMIT $n", "(limit)=3", []any{sql.Named("n", 3)}},
		{"SELECT (SELECT a FROM u LIMIT 1), 1234 FROM t LIMIT $1", "(limit)=70", []any{70}},
		{"SELECT * FROM t LIMIT $1 OFFSET $9", "", []any{sql.NullInt64{Int64: 5}, (*int)(nil), nil, cycle, struct{}{}}},
		{"SELECT * FROM t LIMIT ALL OFFSET -1", "", nil},
		{"SELECT offset, 1234, t.limit, 1234 FROM t WHERE offset = 1234", "", nil},
		{"SELECT * FROM t WHERE a IN (1, f(2, 3), 'x,y') AND (b, c) IN ((1, 2), (3, 4))", "(list)=3", nil},
		{"SELECT * FROM t WHERE (a, b) IN (SELECT a, b FROM u)", "", nil},
		{"SELECT * FROM t WHERE a = ANY(ARRAY[1, 2, 3, 4])", "(list)=4", nil},
		{"INSERT INTO t (a, b, c) VALUES (1, 2, 3)", "", nil},
		{"INSERT INTO t VALUES (1, now()), (?, 2), ROW(3, 4) ON CONFLICT (a) DO NOTHING", "(list)=3", nil},
		{"SELECT * FROM t WHERE a = ANY($1) AND b = $2", "(list)=2", []any{[]string{"a", "b"}, []byte("hunter2")}},
		{"SELECT * FROM t WHERE a = ANY($1)", "(list)=3", []any{&valuer{1, 2, 3}}},
		{"SELECT * FROM t WHERE a = ANY($1)", "(list)=2", []any{struct{ A any }{[]int{1, 2}}}},
	} {
		args := make([]driver.NamedValue, len(c.args))
		for i, arg := range c.args {
			args[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
			if named, ok := arg.(sql.NamedArg); ok {
				args[i].Name, args[i].Value = named.Name, named.Value
			}
		}
		for _, d := range []Dialect{Unknown, Postgres} {
			sizes := d.Sizes(c.statement)
			if got := string(sizes.Append(nil, args)); got != c.want {
				t.Errorf("dialect %d: %s gives %q, want %q", d, c.statement, got, c.want)
			}
		}
	}
}
