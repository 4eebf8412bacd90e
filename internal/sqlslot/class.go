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

// maxCachedLength bounds the statements that a Classifier keeps, in bytes.
const maxCachedLength = 8 << 10

// A Classifier names classes, and caches up to 2,048 of each kind.
type Classifier struct {
	dialect    sqlclass.Dialect
	statements cache[string]
	sites      cache[stack]
}

// NewClassifier returns a Classifier for statements in that dialect.
func NewClassifier(d sqlclass.Dialect) *Classifier { return &Classifier{dialect: d} }

// Statement returns the fingerprint of a statement.
func (c *Classifier) Statement(text string) string {
	if len(text) > maxCachedLength {
		return c.dialect.Fingerprint(text)
	}
	bucket, class := c.statements.find(text)
	if class == "" {
		class = c.dialect.Fingerprint(text)
		bucket.Store(&entry[string]{strings.Clone(text), class}) // text may be part of something large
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
	bucket, class := c.sites.find(callers)
	if class == "" {
		class = describe(slices.Clone(callers[:n]))
		bucket.Store(&entry[stack]{callers, class})
	}
	return class
}

func describe(callers []uintptr) string {
	var places []string
	for frames, more := runtime.CallersFrames(callers), true; more && len(places) < 2; {
		var f runtime.Frame
		f, more = frames.Next()
		if !slices.ContainsFunc(libraryPrefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) }) {
			places = append(places, fmt.Sprintf("%s:%d", path.Base(f.Function), f.Line))
		}
	}
	return cmp.Or(strings.Join(places, " from "), "(unknown)")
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
type cache[K comparable] [2048]atomic.Pointer[entry[K]]

type entry[K comparable] struct {
	key   K
	class string
}

var seed = maphash.MakeSeed()

// find returns the bucket for key, and the class if the bucket holds that key.
func (m *cache[K]) find(key K) (bucket *atomic.Pointer[entry[K]], class string) {
	bucket = &m[maphash.Comparable(seed, key)%uint64(len(m))]
	if n := bucket.Load(); n != nil && n.key == key {
		class = n.class
	}
	return bucket, class
}
