package sqlslot

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/waggle/waggle/internal/sqlclass"
)

// longestRemembered bounds the statements that a Classifier keeps, in bytes.
const longestRemembered = 8 << 10

// A Classifier names classes, and remembers up to 2,048 of each kind.
type Classifier struct {
	dialect    sqlclass.Dialect
	statements memo[string]
	sites      memo[stack]
}

// NewClassifier returns a Classifier for statements in that dialect.
func NewClassifier(d sqlclass.Dialect) *Classifier { return &Classifier{dialect: d} }

// Statement returns the fingerprint of a statement.
func (c *Classifier) Statement(text string) string {
	if len(text) > longestRemembered {
		return c.dialect.Fingerprint(text)
	}
	place, class := c.statements.find(text)
	if class == "" {
		class = c.dialect.Fingerprint(text)
		place.Store(&named[string]{strings.Clone(text), class}) // text may be part of something large
	}
	return class
}

// A stack is deep enough to see past an ORM.
type stack [32]uintptr

// Site names the place that the adapter was called from, such as
// "shop.(*Store).inTx:31 from shop.checkout:88". It takes two callers, because
// many programs begin all their transactions in one helper.
func (c *Classifier) Site() string {
	var callers stack
	n := runtime.Callers(2, callers[:])
	place, class := c.sites.find(callers)
	if class == "" {
		class = describe(slices.Clone(callers[:n]))
		place.Store(&named[stack]{callers, class})
	}
	return class
}

func describe(callers []uintptr) string {
	var places []string
	for frames, more := runtime.CallersFrames(callers), true; more && len(places) < 2; {
		var f runtime.Frame
		f, more = frames.Next()
		if !slices.ContainsFunc(plumbing, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) }) {
			places = append(places, fmt.Sprintf("%s:%d", path.Base(f.Function), f.Line))
		}
	}
	return cmp.Or(strings.Join(places, " from "), "(unknown)")
}

// plumbing is the code that begins transactions for others, or calls those who do.
var plumbing = []string{
	"runtime.",
	"database/sql.",
	"github.com/waggle/waggle.",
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

// A memo is a cache with one place for each key, so that reading takes no lock.
type memo[K comparable] [2048]atomic.Pointer[named[K]]

type named[K comparable] struct {
	key   K
	class string
}

var seed = maphash.MakeSeed()

// find returns the place for key, and its class if that is there.
func (m *memo[K]) find(key K) (place *atomic.Pointer[named[K]], class string) {
	place = &m[maphash.Comparable(seed, key)%uint64(len(m))]
	if n := place.Load(); n != nil && n.key == key {
		class = n.class
	}
	return place, class
}
