// Package work is what a context carries, for gates and stages alike.
package work

import (
	"context"
	"time"
)

// Labels describe work. They never change once a context carries them.
type Labels struct {
	Class    string
	Masker   Masker // set if Class was made from what a client sent
	Features string
	Length   time.Duration
	Within   time.Duration // as the caller gave it
	Target   time.Time     // zero for none
	Weight   float64
	Tenant   string
	Route    *Route // nil for none

	scoped bool // their context derives from a Scope
}

// inherited is Labels as seen from inside a gate or flow, where Class,
// Features and Length no longer apply. Converting the pointer allocates nothing.
type inherited Labels

type (
	labelsKey struct{}
	scopeKey  struct{}
)

type labelled struct {
	context.Context
	labels Labels
}

func (c *labelled) Value(key any) any {
	if key == (labelsKey{}) {
		return &c.labels
	}
	return c.Context.Value(key)
}

// With returns a context that carries l.
func With(ctx context.Context, l Labels) context.Context {
	_, l.scoped = Read(ctx)
	return &labelled{ctx, l}
}

// Derive returns a context with a copy of the labels that apply to ctx. The caller
// may change them until it shares that context.
func Derive(ctx context.Context) (context.Context, *Labels) {
	v, scoped := Read(ctx)
	c := &labelled{ctx, v.Labels()}
	c.labels.scoped = scoped
	return c, &c.labels
}

// A View is the labels that apply to one context. The zero View has none.
type View struct {
	own       *Labels // for class, features and length
	inherited *Labels // for the rest
}

// From returns the labels that apply to ctx.
func From(ctx context.Context) View {
	v, _ := Read(ctx)
	return v
}

// Read is From, and also reports whether ctx derives from a Scope. Most
// contexts do not, and so are walked only once.
func Read(ctx context.Context) (v View, scoped bool) {
	switch l := Value(ctx, labelsKey{}).(type) {
	case *Labels:
		return View{l, l}, l.scoped
	case *inherited:
		return View{nil, (*Labels)(l)}, true
	}
	return View{}, false
}

// As returns the labels for nested work of the given class.
func (v View) As(class string) View {
	if own, length := v.Kind(); own == class && length == 0 {
		return v
	}
	l := View{nil, v.inherited}.Labels()
	l.Class = class
	return View{&l, &l}
}

// Kind returns the work's class, and its length if the caller gave one.
func (v View) Kind() (class string, length time.Duration) {
	if v.own == nil {
		return "", 0
	}
	return v.own.Class, v.own.Length
}

// Features returns what the caller can see of the work, as a query.
func (v View) Features() string {
	if v.own == nil {
		return ""
	}
	return v.own.Features
}

// Tenant returns whose work it is.
func (v View) Tenant() string {
	if v.inherited == nil {
		return ""
	}
	return v.inherited.Tenant
}

// Weight returns how much the work's tardiness matters, or zero.
func (v View) Weight() float64 {
	if v.inherited == nil {
		return 0
	}
	return v.inherited.Weight
}

// Like reports whether two pieces of work differ only in their targets.
func (v View) Like(w View) bool {
	if a, b := v.own, w.own; a != nil && b != nil { // and so they are also the inherited ones
		return a.Class == b.Class && a.Length == b.Length && a.Tenant == b.Tenant && a.Weight == b.Weight
	}
	vClass, vLength := v.Kind()
	wClass, wLength := w.Kind()
	return vLength == wLength && vClass == wClass && v.Tenant() == w.Tenant() && v.Weight() == w.Weight()
}

// Target returns the target that the caller set, if any.
func (v View) Target() (time.Time, bool) {
	if v.inherited == nil {
		return time.Time{}, false
	}
	return v.inherited.Target, v.inherited.Within != 0
}

// Within returns how long the work's target allows, or zero if none was set.
func (v View) Within() time.Duration {
	if v.inherited == nil {
		return 0
	}
	return v.inherited.Within
}

// Labels returns a copy of all the labels.
func (v View) Labels() Labels {
	var l Labels
	if v.inherited != nil {
		l = *v.inherited
	}
	l.Class, l.Length = v.Kind()
	l.Features, l.Masker, l.Route = v.Features(), v.Masker(), v.Route()
	return l
}

// A Scope is a context that a gate or a stage gave to work that it admitted.
type Scope interface {
	// Admitted reports whether that work is still in progress.
	Admitted() bool
}

// A Permit is a gate's Scope.
type Permit interface {
	context.Context
	Scope

	// Target returns the target that its work has at the gate, be it only the
	// default, as a time on the given clock. It is never once that work has left.
	Target(*Clock) time.Duration

	// Limited reports whether its work counts against a limit that the user set.
	Limited() bool

	// Hurry starts its work above the level, if that waits to resume and the limits allow it.
	Hurry()

	// SetWorkers tells its gate how many first-come workers the back end has in all, or with zero that this is unknown.
	SetWorkers(n int)
}

// ScopeValue is the Value method of a Scope s whose parent context is parent.
func ScopeValue(s Scope, parent context.Context, key any) any { //nolint:revive // s stands for the receiver
	switch key.(type) {
	case scopeKey:
		return s
	case labelsKey:
		return (*inherited)(From(parent).inherited)
	}
	return parent.Value(key)
}

// ScopeOf returns the innermost Scope that ctx derives from, or nil.
func ScopeOf(ctx context.Context) Scope {
	s, _ := Value(ctx, scopeKey{}).(Scope)
	return s
}
