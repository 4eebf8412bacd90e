package sqlslot

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"hash/maphash"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/waggle/waggle/internal/sqlclass"
)

// maxCachedLength bounds the statements that a Classifier keeps, in bytes.
const maxCachedLength = 8 << 10

// A Classifier names classes, and caches up to 2,048 of each kind.
type Classifier struct {
	dialect    sqlclass.Dialect
	statements cache[string, statement]
	sites      cache[stack, site]
}

// NewClassifier returns a Classifier for statements in that dialect.
func NewClassifier(d sqlclass.Dialect) *Classifier { return &Classifier{dialect: d} }

// A statement is all that depends only on its text.
type statement struct {
	class string
	sizes sqlclass.Sizes
	fixed string // the features that it has with no arguments
}

// Statement returns the fingerprint of a statement, and as features the sizes that it has with args.
func (c *Classifier) Statement(text string, args []driver.NamedValue) (class, features string) {
	st := c.statement(text)
	if len(args) == 0 {
		return st.class, st.fixed
	}
	var buffer [96]byte
	if sizes := st.sizes.Append(buffer[:0], args); string(sizes) != st.fixed {
		return st.class, string(sizes)
	}
	return st.class, st.fixed
}

func (c *Classifier) statement(text string) *statement {
	if len(text) > maxCachedLength {
		return new(c.parse(text))
	}
	bucket, e := c.statements.find(text)
	if e == nil {
		e = &entry[string, statement]{strings.Clone(text), c.parse(text)} // text may be part of something large
		bucket.Store(e)
	}
	return &e.value
}

func (c *Classifier) parse(text string) statement {
	sizes := c.dialect.Sizes(text)
	return statement{c.dialect.Fingerprint(text), sizes, string(sizes.Append(nil, nil))}
}

// A stack is deep enough to see past an ORM.
type stack [32]uintptr

// A site is a place in the application.
type site struct{ name, features string }

// Site names the place that the adapter was called from, such as
// "shop.(*Store).inTx from shop.checkout". It takes two callers, because
// many programs begin all their transactions in one helper.
//
// The name survives edits, so that dashboards and ClassLimits do. The lines are
// offered as a feature, so that two places in one function can differ in length.
func (c *Classifier) Site() (name, features string) {
	var callers stack
	n := runtime.Callers(2, callers[:])
	bucket, e := c.sites.find(callers)
	if e == nil {
		e = &entry[stack, site]{callers, describe(slices.Clone(callers[:n]))}
		bucket.Store(e)
	}
	return e.value.name, e.value.features
}

// numbered is what the compiler adds to a function's name for the closures in it. It counts them in order.
var numbered = regexp.MustCompile(`(\.(func|gowrap|deferwrap)?\d+|-range\d+)+$`)

func describe(callers []uintptr) site {
	var functions, lines []string
	for frames, more := runtime.CallersFrames(callers), true; more && len(functions) < 2; {
		var f runtime.Frame
		f, more = frames.Next()
		if !slices.ContainsFunc(libraryPrefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) }) {
			functions = append(functions, numbered.ReplaceAllString(path.Base(f.Function), ""))
			lines = append(lines, fmt.Sprint("L", f.Line)) // a bare number would be taken for a size
		}
	}
	return site{cmp.Or(strings.Join(functions, " from "), "(unknown)"), "(line)=" + strings.Join(lines, "")}
}

// libraryPrefixes name the packages that Site skips to reach the application.
var libraryPrefixes = []string{
	"runtime.",
	"database/sql.",
	"github.com/waggle/waggle.",
	"github.com/waggle/waggle/internal/engine.",
	"github.com/waggle/waggle/internal/sqlslot.",
	"github.com/waggle/waggle/stage.",
	"github.com/waggle/waggle/wagglepgx.",
	"github.com/waggle/waggle/wagglesql.",
	"entgo.io/",
	"github.com/jackc/",
	"github.com/jmoiron/sqlx",
	"github.com/uptrace/bun",
	"gorm.io/",
}

// A cache is direct-mapped: each key has one bucket, so reading takes no lock.
type cache[K comparable, V any] [2048]atomic.Pointer[entry[K, V]]

type entry[K comparable, V any] struct {
	key   K
	value V
}

var seed = maphash.MakeSeed()

// find returns the bucket for key, and its entry if that is for key.
func (m *cache[K, V]) find(key K) (*atomic.Pointer[entry[K, V]], *entry[K, V]) {
	bucket := &m[maphash.Comparable(seed, key)%uint64(len(m))]
	if e := bucket.Load(); e != nil && e.key == key {
		return bucket, e
	}
	return bucket, nil
}
