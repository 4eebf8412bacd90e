package wagglenats

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// checkType refuses a type that the default codec would silently change.
func checkType[T any](c Codec) error {
	if _, isDefault := c.(cborCodec); !isDefault {
		return nil
	}
	t := reflect.TypeFor[T]()
	s := typeWalk{within: map[reflect.Type]bool{}}
	if part := s.lostPart(t, t.String()); part != "" {
		return fmt.Errorf("wagglenats: the default codec cannot carry %s; change it, tag it `cbor:\"-\"`, or set Config.Codec", part)
	}
	if s.recurs {
		recursive.Store((*T)(nil), true)
	}
	return nil
}

// recursive has a nil pointer to each type whose values can contain themselves.
// The encoder would follow one until the stack overflowed, which ends the process.
var recursive sync.Map

// A typeWalk looks through a type for parts that CBOR would lose.
type typeWalk struct {
	within map[reflect.Type]bool // the types seen, and whether the walk is still inside each
	recurs bool
}

func (s *typeWalk) lostPart(t reflect.Type, path string) string {
	if inside, seen := s.within[t]; seen || encodesItself(t) {
		s.recurs = s.recurs || inside
		return ""
	}
	s.within[t] = true
	defer func() { s.within[t] = false }()
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.Uintptr, reflect.UnsafePointer:
		return fmt.Sprintf("%s, of kind %v", path, t.Kind())
	case reflect.Map:
		if part := s.lostPart(t.Key(), "the keys of "+path); part != "" {
			return part
		}
		fallthrough
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return s.lostPart(t.Elem(), path)
	case reflect.Struct:
		for f := range t.Fields() {
			tag, tagged := f.Tag.Lookup("cbor")
			switch path := path + "." + f.Name; {
			case tag == "-" || f.Name == "_":
			case !tagged && f.Tag.Get("json") == "-":
				return path + `, which is tagged json:"-" and has no cbor tag`
			case !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
				return path + ", which is not exported"
			default:
				if part := s.lostPart(f.Type, path); part != "" {
					return part
				}
			}
		}
	default:
	}
	return ""
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[cbor.Marshaler]()) ||
		p.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// maxDepth is the deepest that the decoder can go.
const maxDepth = math.MaxUint16

func isTooDeep(v reflect.Value, levels int) bool {
	if levels < 0 {
		return true
	}
	switch kind := v.Kind(); {
	case v.IsZero() || encodesItself(v.Type()):
	case kind == reflect.Pointer:
		return isTooDeep(v.Elem(), levels-1)
	case kind == reflect.Struct:
		for f, field := range v.Fields() {
			if f.Tag.Get("cbor") != "-" && isTooDeep(field, levels-1) {
				return true
			}
		}
	case kind == reflect.Map, (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() > reflect.Complex128:
		for _, element := range v.Seq2() {
			if isTooDeep(element, levels-1) {
				return true
			}
		}
	}
	return false
}
