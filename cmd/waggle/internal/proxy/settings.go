package proxy

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/work"
)

// settings are the flags with the file over them. They never change once read,
// and a request keeps those that it began with.
type settings struct {
	Config
	*rules
	gate   waggle.Config  // Gate, with what the routes need of it
	limits *work.Route    // for a route with none of its own; nil for none
	roots  *x509.CertPool // nil for the system's
}

// readSettings reads the file, if c names one.
func readSettings(c Config) (_ *settings, err error) {
	s := &settings{Config: c, rules: new(rules)}
	if c.Rules != "" {
		if s.rules, err = readRules(c.Rules); err != nil {
			return nil, err
		}
		override(&s.Config, s.given) // readRules has found each value good
	}
	s.setDefaults()
	if err := cmp.Or(s.conflict(), s.planLimits()); err != nil {
		if c.Rules != "" {
			err = fmt.Errorf("%s: %w", c.Rules, err)
		}
		return nil, err
	}
	s.roots, err = readRoots(s.UpstreamCA)
	return s, err
}

// A key is one at the top of the file.
type key struct {
	name string
	line int
}

func (k *key) UnmarshalYAML(n *yaml.Node) error {
	*k = key{n.Value, n.Line}
	return nil
}

// override sets c's flags from the file's keys. It returns each that it set, with the value
// as understood, and the faults. A key with no value is as if it were not there.
func override(c *Config, given map[key]rawNode) (set [][2]string, faults []string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.AddFlags(flags)
	for _, k := range slices.SortedFunc(maps.Keys(given), func(a, b key) int { return cmp.Compare(a.line, b.line) }) {
		flag := flags.Lookup(strings.ReplaceAll(k.name, "_", "-"))
		switch n := given[k].Node; {
		case k.name == "routes", k.name == "tenant_header":
		case flag == nil:
			faults = append(faults, fmt.Sprintf("line %d: unknown key %q: want routes, tenant_header, or a flag's name as in max_wait", k.line, k.name))
		case strings.Contains(k.name, "-"):
			faults = append(faults, fmt.Sprintf("line %d: unknown key %q: write %s", k.line, k.name, strings.ReplaceAll(k.name, "-", "_")))
		case n != nil:
			if bad, err := setFlag(flag.Value, n); err != nil {
				faults = append(faults, fmt.Sprintf("line %d: %s %q: %v", bad.Line, k.name, bad.Value, err))
			}
			set = append(set, [2]string{k.name, flag.Value.String()})
		}
	}
	return set, faults
}

// setFlag returns an error with the part of n that has it.
func setFlag(flag pflag.Value, n *yaml.Node) (*yaml.Node, error) {
	var (
		on   bool
		text string
	)
	switch {
	case flag.Type() == "bool":
		if n.Decode(&on) != nil {
			return n, errors.New("want true or false")
		}
		return n, flag.Set(strconv.FormatBool(on))
	case flag.Type() == listType && n.Kind == yaml.SequenceNode:
		_ = flag.Set("") // which empties it
		for _, item := range n.Content {
			if bad, err := setFlag(flag, item); err != nil {
				return bad, err
			}
		}
		return n, nil
	case n.Decode(&text) != nil:
		return n, errors.New("want one value")
	}
	return n, flag.Set(strings.TrimSpace(text))
}

// quotaOf names a route's limit at the gate. The name stays the same over a reload, and so
// does its count, and it is short enough for the gate to keep whole.
func quotaOf(pattern string, when httpwork.Conditions) string {
	return fmt.Sprintf("route %x", sha256.Sum256([]byte(pattern+"\n"+describe(when))))
}

// planLimits gives every request the longest wait that the user set for it. The
// gate's own is the longest of those, so that it ends none sooner.
func (s *settings) planLimits() error {
	s.gate = s.Gate
	s.gate.ClassLimits = map[string]int{}
	maps.Copy(s.gate.ClassLimits, s.Gate.ClassLimits)
	maps.Copy(s.gate.ClassLimits, s.quotas)
	if s.Gate.MaxWait > 0 {
		s.limits = &work.Route{MaxWait: s.Gate.MaxWait}
	}
	var longest time.Duration
	for _, route := range s.listed {
		if own := route.Limits; own != nil {
			own.MaxWait = cmp.Or(own.MaxWait, s.Gate.MaxWait)
			longest = max(longest, own.MaxWait)
		}
	}
	if usual := (admit.Config{}).WithDefaults().MaxWait; s.limits == nil && longest > usual {
		return fmt.Errorf("a route's max_wait of %v is above the usual %v: set max_wait for the other routes too", longest, usual)
	} else if s.limits != nil {
		s.gate.MaxWait = max(s.Gate.MaxWait, longest)
	}
	return nil
}

// readRoots returns nil, which is the system's roots, for no file.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, serving.Cause(err))
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

// readCertificate returns nil if c has none.
func (c *Config) readCertificate() (*tls.Certificate, error) {
	if c.Cert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(c.Cert, c.Key)
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate %s with the key %s: %w", c.Cert, c.Key, err)
	}
	return &certificate, nil
}
