package sqlclass

import (
	"strings"
	"testing"
)

func TestFingerprint(t *testing.T) {
	for _, c := range [][2]string{
		{"SELECT *\n  FROM users WHERE id IN (1, 2,3) ; -- by id", "select * from users where id in (?)"},
		{"select * from users where id in ($1)", "select * from users where id in (?)"},
		{"select a-1, b/2, -3.5e-2, 0xFF, .5 from t where c=-1", "select a - ?, b / ?, ?, ?, ? from t where c = ?"},
		{"insert into t (user_id, id) values (1, null), (-2, true) on conflict do nothing", "insert into t(user_id, id) values (?) on conflict do nothing"},
		{"insert into t values (1, now()), (2, now()), (3, now())", "insert into t values (?, now())"},
		{"select 1 where a = any(array['x'::text, 'y'::text]) and b is not null", "select ? where a = any(array[?::text]) and b is not null"},
		{`SELECT "u"."Name", COUNT(*) FROM "Users"`, `select "u"."Name", count(*) from "Users"`},
		{"select t1.a from events_2026_03 t1", "select t1.a from events_?_? t1"},
		{"select a->>'k' <> ?1", "select a ->> ? <> ?"},
		{"select a from caf\xe9", "select a from caf?"},
		{"-- ping", "(empty)"},
		{";", "(empty)"},
	} {
		for _, d := range []Dialect{Unknown, Postgres} {
			if got := d.Fingerprint(c[0]); got != c[1] {
				t.Errorf("dialect %d: %q\n got %s\nwant %s", d, c[0], got, c[1])
			}
		}
	}
}

func TestDialects(t *testing.T) {
	for _, c := range [][3]string{
		{`select "Id" from a`, `select "Id" from a`, "select ? from a"},
		{"select /* a /* b */ c */ 1 from a", "select ? from a", "select"},
		{"select a #> b\nfrom `c`", "select a #> b from `c`", "select a from `c`"},
	} {
		if pg, unknown := Postgres.Fingerprint(c[0]), Unknown.Fingerprint(c[0]); pg != c[1] || unknown != c[2] {
			t.Errorf("%q: got %q and %q, want %q and %q", c[0], pg, unknown, c[1], c[2])
		}
	}
}

func TestNoLiteralSurvivesEvenIfCutShort(t *testing.T) {
	both := []string{
		"create user a password 'zq'", "alter role a password zq", "set app.key to zq", `pragma key = "zq"`,
		"select 'it''s zq', 'zq'", `select e'\' zq', 'zq'`, `select 'it\'s zq', 'zq'`, `select 'a\', 'zq'`, `select 'a\\', 'zq'`,
		"select $$ ' zq $$, $a$ $$ zq $a$, 'zq'", "select u&'zq', n'zq', x'99'", "select a/99, a%99, a$b, 'zq'",
		"select /* zq /* zq */ it's */ 'zq'", "select a=/* it's */'zq'", "select a=-- it's\n'zq'", "select a #> 'x\nzq'",
	}
	for d, statements := range map[Dialect][]string{
		Postgres: both,
		Unknown:  append([]string{`select 1 where a = "zq" or md5("zq") in ("a\" zq")`, "select 1 # it's zq\n, 'zq'", "select a=# zq"}, both...),
	} {
		for _, statement := range statements {
			for n := range len(statement) + 1 {
				if got := d.Fingerprint(statement[:n]); strings.ContainsAny(got, "z9") {
					t.Errorf("dialect %d: %q gives %q", d, statement[:n], got)
				}
			}
		}
	}
}

func TestLongStatementsStayShortAndDistinct(t *testing.T) {
	columns := strings.Repeat("naïve, ", 100)
	a := Postgres.Fingerprint("select " + columns + "a, " + columns + "z from users")
	b := Postgres.Fingerprint("select " + columns + "b, " + columns + "z from users")
	if a == b || len(a) > maxLength || !strings.Contains(a, "from users") {
		t.Errorf("got\n%s\n%s", a, b)
	}
}

func TestAFingerprintEndsAtTheDeepestNesting(t *testing.T) {
	for depth, whole := range map[int]bool{maxDepth: true, maxDepth + 1: false, 1 << 20: false} {
		got := Postgres.Fingerprint("select " + strings.Repeat("(1, ", depth) + "2" + strings.Repeat(")", depth) + " from t")
		if strings.Contains(got, "from t") != whole {
			t.Errorf("at depth %d: got %s", depth, got)
		}
	}
}

const typical = "SELECT id, name, email FROM users WHERE id IN (1, 2, 3) AND status = 'active' LIMIT 10"

func TestAppendAllocatesNothing(t *testing.T) {
	buf := append(make([]byte, 0, 256), "sql: "...)
	if n := testing.AllocsPerRun(10, func() { Postgres.AppendFingerprint(buf, typical) }); n > 0 {
		t.Errorf("got %v allocations", n)
	}
}

func BenchmarkFingerprint(b *testing.B) {
	for b.Loop() {
		Postgres.Fingerprint(typical)
	}
}

func TestForeignQuotingLetsNoLiteralThrough(t *testing.T) {
	for _, sql := range []string{
		`select q'[it's secret]' from dual`,
		`select NQ'{it's secret}' from dual`,
		`select [a'b], 'secret' from t`,
	} {
		if got := Unknown.Fingerprint(sql); strings.Contains(got, "secret") {
			t.Errorf("%s has the fingerprint %q", sql, got)
		}
	}
}
