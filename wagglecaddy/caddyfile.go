package wagglecaddy

import (
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func init() {
	httpcaddyfile.RegisterHandlerDirective("waggle", parseHandler)
	httpcaddyfile.RegisterDirectiveOrder("waggle", httpcaddyfile.Before, "reverse_proxy")
	httpcaddyfile.RegisterHandlerDirective("waggle_dashboard", parseDashboard)
	httpcaddyfile.RegisterDirectiveOrder("waggle_dashboard", httpcaddyfile.Before, "metrics")
}

// A parser needs Caddy's Helper, and not only its tokens, to find named matchers.
type parser struct{ httpcaddyfile.Helper }

func parseDashboard(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h.Next()
	if h.NextArg() || h.NextBlock(0) {
		return nil, h.Err("waggle_dashboard takes only a matcher")
	}
	return new(Dashboard), nil
}

func parseHandler(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	p, h := parser{helper}, new(Handler)
	p.Next()
	if err := p.block(func(option string) error { return p.handlerOption(h, option) }); err != nil {
		return nil, err
	}
	if err := h.check(); err != nil {
		return nil, p.WrapErr(err)
	}
	return h, nil
}

func (p parser) handlerOption(h *Handler, option string) error {
	switch option {
	case "name":
		return value(p, &h.Name, word)
	case "limit":
		return value(p, &h.Limit, count)
	case "level":
		return value(p, &h.Level, count)
	case "max_wait":
		return value(p, &h.MaxWait, duration)
	case "tenant":
		return value(p, &h.Tenant, word)
	case "abandon_after":
		return value(p, &h.AbandonAfter, duration)
	case "shadow":
		h.Shadow = true
		return nil
	case "server_timing":
		h.ServerTiming = true
		return nil
	case "target":
		if p.CountRemainingArgs() < 2 {
			return value(p, &h.Target, duration)
		}
		return p.route(h, func(r *Route) error { return valueOf(p, option, &r.Target, duration) })
	case "bypass":
		return p.route(h, func(r *Route) error { return p.routeOption(r, option) })
	case "route":
		return p.route(h, func(r *Route) error {
			return p.block(func(option string) error { return p.routeOption(r, option) })
		})
	}
	return p.Errf("unknown option %q: want target, route, bypass, limit, level, max_wait, shadow, name, tenant, abandon_after or server_timing", option)
}

func (p parser) routeOption(r *Route, option string) error {
	switch option {
	case "target":
		return value(p, &r.Target, duration)
	case "class":
		return value(p, &r.Class, word)
	case "limit":
		return value(p, &r.Limit, count)
	case "max_wait":
		return value(p, &r.MaxWait, duration)
	case "weight":
		return value(p, &r.Weight, number)
	case "bypass":
		r.Bypass = true
		return nil
	}
	return p.Errf("unknown option %q in a route: want target, class, limit, max_wait, weight or bypass", option)
}

// route reads a matcher, and adds a route for it with what fill reads.
func (p parser) route(h *Handler, fill func(*Route) error) error {
	option := p.Val()
	matchers, found, err := p.MatcherToken()
	if err != nil {
		return p.WrapErr(err)
	} else if !found {
		return p.Errf("%s needs a matcher first, such as /reports/* or @name", option)
	}
	var r Route
	if matchers != nil { // * has none
		r.MatcherSetsRaw = caddyhttp.RawMatcherSets{matchers}
	}
	if err := fill(&r); err != nil {
		return err
	}
	h.Routes = append(h.Routes, r)
	if err := r.check(); err != nil {
		return p.WrapErr(err)
	}
	return nil
}

// block calls read for each line of the block that follows, and refuses whatever it leaves unread.
func (p parser) block(read func(option string) error) error {
	if p.NextArg() {
		return p.Errf("unexpected %q: options go in a block, one to a line", p.Val())
	}
	for nesting := p.Nesting(); p.NextBlock(nesting); {
		option := p.Val()
		if err := read(option); err != nil {
			return err
		}
		if p.NextArg() {
			return p.Errf("unexpected %q after %s", p.Val(), option)
		}
	}
	return nil
}

// A kind reads one kind of value, and says what it wants.
type kind[T comparable] func(text string) (v T, ok bool, want string)

func word(text string) (string, bool, string) { return text, text != "", "a value" }

func count(text string) (int, bool, string) {
	n, err := strconv.Atoi(text)
	return n, err == nil && n > 0, "a whole number above 0"
}

func number(text string) (float64, bool, string) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && n > 0, "a number above 0"
}

func duration(text string) (caddy.Duration, bool, string) {
	d, err := caddy.ParseDuration(text)
	return caddy.Duration(d), err == nil && d > 0, "a time such as 200ms"
}

// value reads the argument of the current option.
func value[T comparable](p parser, into *T, read kind[T]) error {
	return valueOf(p, p.Val(), into, read)
}

func valueOf[T comparable](p parser, option string, into *T, read kind[T]) error {
	var text string
	if p.NextArg() {
		text = p.Val()
	}
	v, ok, want := read(text)
	switch {
	case !ok:
		return p.Errf("%s wants %s, not %q", option, want, text)
	case *into != *new(T):
		return p.Errf("%s is given twice", option)
	}
	*into = v
	return nil
}
