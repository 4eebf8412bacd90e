// Package wagglepgx is a [pgxpool.Pool] whose callers wait in a gate, in order
// of urgency, where pgxpool would serve them as they came.
//
//	pool, err := wagglepgx.New(ctx, waggle.NewGate(waggle.Config{}), url)
//
// A statement's class is its fingerprint, and a transaction's is the place where
// it was begun, unless the context names one with [waggle.With].
package wagglepgx

import (
	"context"
	"math"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlclass"
	"github.com/waggle/waggle/internal/sqlslot"
)

const noGate = "wagglepgx: a pool needs a gate"

// A Pool has the methods of a [pgxpool.Pool], and so satisfies the DBTX
// interface that sqlc generates.
type Pool struct {
	inner   *pgxpool.Pool
	gate    *waggle.Gate
	classes *sqlslot.Classifier
	bypass  bypassCounter
	tracer  pgx.QueryTracer // the user's
	waits   waits
	size    int
	closing sync.Once
}

// New is [pgxpool.New] with a gate in front of the connections. Unless
// connString sets pool_max_conns, the pool's size is the gate's Limit, or else
// the greatest of 32, the gate's Level or MinLevel, and pgxpool's own default.
func New(ctx context.Context, gate *waggle.Gate, connString string) (*Pool, error) {
	if gate == nil {
		panic(noGate)
	}
	config, err := pgxpool.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	// pgxpool does not say whether MaxConns is its own default.
	plain, err := pgconn.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	if _, set := plain.RuntimeParams["pool_max_conns"]; !set {
		config.MaxConns = max(config.MaxConns, int32(min(sqlslot.DefaultSize(gate), math.MaxInt32)))
	}
	return NewWithConfig(ctx, gate, config)
}

// NewWithConfig is [pgxpool.NewWithConfig] with a gate in front of the
// connections. It keeps config.MaxConns, whose default can be as low as 4. That
// leaves short work little room to overtake, so consider 32.
func NewWithConfig(ctx context.Context, gate *waggle.Gate, config *pgxpool.Config) (*Pool, error) {
	if gate == nil {
		panic(noGate)
	}
	if config == nil || config.ConnConfig == nil {
		panic("wagglepgx: a pool needs a config from pgxpool.ParseConfig")
	}
	p := &Pool{gate: gate, classes: sqlslot.NewClassifier(sqlclass.Postgres), size: int(config.MaxConns)}
	config = config.Copy()
	if p.tracer = config.ConnConfig.Tracer; p.tracer != nil {
		config.ConnConfig.Tracer = multitracer.New(&p.bypass, p.tracer)
	} else {
		config.ConnConfig.Tracer = &p.bypass
	}
	var err error
	if p.inner, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	gate.Supply(p.size)
	return p, nil
}

// Close is [pgxpool.Pool.Close].
func (p *Pool) Close() {
	p.closing.Do(func() {
		p.inner.Close()
		p.gate.Supply(-p.size)
	})
}

// Unwrap returns the pool behind the gate, for code that needs that type. Its
// use goes around the gate: the first is logged, and [Pool.Bypassed] counts all.
func (p *Pool) Unwrap() *pgxpool.Pool { return p.inner }

// Bypassed returns how many times a connection was asked for around the gate.
func (p *Pool) Bypassed() uint64 { return p.bypass.count.Load() }

// Config is [pgxpool.Pool.Config].
func (p *Pool) Config() *pgxpool.Config {
	config := p.inner.Config()
	config.ConnConfig.Tracer = p.tracer
	return config
}

// Reset is [pgxpool.Pool.Reset].
func (p *Pool) Reset() { p.inner.Reset() }

// take waits for a slot, and then takes a connection.
func (p *Pool) take(ctx context.Context, class func() string, features string) (*checkout, error) {
	slot, err := sqlslot.Take(ctx, p.gate, class, features)
	if err != nil {
		p.waits.failed.Add(1)
		return nil, err
	}
	h := &checkout{slot: slot, admitted: admitted{ctx}}
	defer func() {
		if h.conn == nil {
			slot.IgnoreLength()
			slot.Leave()
		}
	}()
	if h.conn, err = p.inner.Acquire(&h.admitted); err != nil {
		return nil, err
	}
	slot.Connected()
	p.waits.add(slot.Waited())
	return h, nil
}

// once returns a scope that holds a connection for one call and its results.
func (p *Pool) once(ctx context.Context, class func() string, features string) (scope, error) {
	h, err := p.take(ctx, class, features)
	if err != nil {
		return scope{}, err
	}
	return scope{checkout: h, to: h.conn, last: true}, nil
}

func (p *Pool) onceFor(ctx context.Context, sql string, args []any) (scope, error) {
	class, features := p.describe(sql, args)
	return p.once(ctx, func() string { return class }, features)
}

// Ping is [pgxpool.Pool.Ping].
func (p *Pool) Ping(ctx context.Context) error {
	s, err := p.onceFor(ctx, "ping", nil)
	if err != nil {
		return err
	}
	return s.do(func() error { return s.conn.Ping(ctx) })
}

// Exec is [pgxpool.Pool.Exec].
func (p *Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	s, err := p.onceFor(ctx, sql, args)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return s.Exec(ctx, sql, args...)
}

// Query is [pgxpool.Pool.Query]. The slot is held until the rows are closed.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	s, err := p.onceFor(ctx, sql, args)
	if err != nil {
		return failed{err}, err
	}
	return s.Query(ctx, sql, args...)
}

// QueryRow is [pgxpool.Pool.QueryRow]. The slot is held until Scan returns.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	s, err := p.onceFor(ctx, sql, args)
	if err != nil {
		return failed{err}
	}
	return s.QueryRow(ctx, sql, args...)
}

// SendBatch is [pgxpool.Pool.SendBatch]. The slot is held until the results are
// closed or, if the batch begins a transaction, until that ends.
func (p *Pool) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	s, err := p.onceForBatch(ctx, b)
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return s.SendBatch(ctx, b)
}

// CopyFrom is [pgxpool.Pool.CopyFrom].
func (p *Pool) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	s, err := p.onceFor(ctx, "copy "+table.Sanitize(), nil)
	if err != nil {
		return 0, err
	}
	return s.CopyFrom(ctx, table, columns, source)
}

// Begin is [pgxpool.Pool.Begin].
func (p *Pool) Begin(ctx context.Context) (pgx.Tx, error) { return p.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is [pgxpool.Pool.BeginTx]. The slot is held until Commit or Rollback,
// and the transaction's statements never wait in the gate.
func (p *Pool) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	class, features := p.site("transaction at ")
	s, err := p.once(ctx, class, features)
	if err != nil {
		return nil, err
	}
	return s.begin(func() (pgx.Tx, error) { return s.conn.BeginTx(ctx, options) })
}

// site returns the class and features of work that is known only by its caller.
func (p *Pool) site(kind string) (class func() string, features string) {
	site, features := p.classes.Site()
	return func() string { return kind + site }, features
}

// Acquire is [pgxpool.Pool.Acquire]. The slot is held until Release or Hijack.
func (p *Pool) Acquire(ctx context.Context) (*Conn, error) {
	class, features := p.site("connection at ")
	h, err := p.take(ctx, class, features)
	if err != nil {
		return nil, err
	}
	h.slot.Idle()
	return &Conn{scope{checkout: h, to: h.conn}}, nil
}

// AcquireFunc is [pgxpool.Pool.AcquireFunc].
func (p *Pool) AcquireFunc(ctx context.Context, f func(*Conn) error) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return waggle.Interrupted(f(conn))
}
