package wagglesql

// database/sql prepares a statement once for each handle, but a handle has a
// different session each time. So sessions keep the driver's statements, and a
// handle's stmt borrows one for as long as the handle has that session.

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// A statement is a text that some handle has prepared.
type statement struct {
	text  string
	users atomic.Int32 // open stmts; once zero it stays so
}

// statements are those of one sql.DB.
type statements struct {
	mu      sync.Mutex
	byText  map[string]*statement
	retired atomic.Uint64 // how many have lost their last user
}

func (all *statements) use(text string) *statement {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byText[text]
	if s == nil {
		if all.byText == nil {
			all.byText = map[string]*statement{}
		}
		s = &statement{text: text}
		all.byText[text] = s
	}
	s.users.Add(1)
	return s
}

func (all *statements) drop(s *statement) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s.users.Add(-1) == 0 {
		delete(all.byText, s.text)
		all.retired.Add(1)
	}
}

// sweep closes a session's copies of the statements that have no user left.
func (all *statements) sweep(s *session) {
	retired := all.retired.Load()
	if s.swept == retired {
		return
	}
	s.swept = retired
	for shared, inner := range s.prepared {
		if shared.users.Load() == 0 {
			delete(s.prepared, shared)
			_ = inner.Close() // its sql.Stmt was closed long ago
		}
	}
}

// A stmt is a statement as prepared on one handle.
type stmt struct {
	handle *handle
	shared *statement
	inner  driver.Stmt // nil unless it is in handle.stmts
}

var _ interface {
	driver.StmtExecContext
	driver.StmtQueryContext
} = (*stmt)(nil)

func (h *handle) Prepare(query string) (driver.Stmt, error) {
	return h.PrepareContext(context.Background(), query)
}

func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	st := &stmt{handle: h, shared: h.statements.use(query)}
	if err := st.enter(ctx); err != nil {
		h.statements.drop(st.shared)
		return nil, err
	}
	h.slot.Idle()
	return st, nil
}

// enter readies the handle for a call, with the statement prepared on its session.
func (st *stmt) enter(ctx context.Context) error {
	h := st.handle
	if err := h.enterFor(ctx, st.shared.text); err != nil || st.inner != nil {
		return err
	}
	inner, ok := h.session.prepared[st.shared]
	delete(h.session.prepared, st.shared)
	if !ok {
		var err error
		inner, err = h.session.prepare(ctx, st.shared.text)
		if h.note(ctx, err); err != nil {
			h.slot.Idle()
			return err
		}
	}
	st.inner = inner
	h.stmts = append(h.stmts, st)
	return nil
}

// park leaves the driver's statement with the session, for the next stmt of that text.
func (st *stmt) park() {
	s := st.handle.session
	switch {
	case s.prepared == nil:
		s.prepared = map[*statement]driver.Stmt{st.shared: st.inner}
	case s.prepared[st.shared] == nil:
		s.prepared[st.shared] = st.inner
	default:
		_ = st.inner.Close() // a second copy
	}
	st.inner = nil
}

func (st *stmt) Close() (err error) {
	h := st.handle
	h.statements.drop(st.shared)
	if st.inner == nil {
		return nil
	}
	h.stmts = slices.DeleteFunc(h.stmts, func(other *stmt) bool { return other == st })
	if st.shared.users.Load() > 0 {
		st.park()
		return nil
	}
	return st.inner.Close()
}

// NumInput leaves the counting to withArgs.
func (st *stmt) NumInput() int { return -1 }

func (st *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if err := st.enter(ctx); err != nil {
		return nil, err
	}
	result, err := st.handle.session.execPrepared(ctx, st.inner, args)
	return st.handle.executed(ctx, result, err)
}

func (st *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if err := st.enter(ctx); err != nil {
		return nil, err
	}
	inner, err := st.handle.session.queryPrepared(ctx, st.inner, args)
	return st.handle.queried(ctx, inner, err)
}

// database/sql never calls Exec or Query where there are forms with a context.

func (st *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (st *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
