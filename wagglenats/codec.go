package wagglenats

import (
	"bytes"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"runtime/debug"

	"github.com/fxamacker/cbor/v2"

	"github.com/waggle/waggle/stage"
)

// A Codec encodes inputs and outputs. Both methods are given a pointer to the
// value, and are called from many goroutines. Unmarshal must not keep data.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// maxValue bounds one encoded input or output.
const maxValue = 64 << 20

// cborCodec is the default because, unlike JSON and gob, it keeps every number,
// string and pointer as it was.
type cborCodec struct{}

var (
	cborEncoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano, TextMarshaler: cbor.TextMarshalerTextString}.UserBufferEncMode()
	cborDecoder, _ = cbor.DecOptions{
		UTF8: cbor.UTF8DecodeInvalid, TextUnmarshaler: cbor.TextUnmarshalerTextString,
		MaxArrayElements: maxValue, MaxMapPairs: maxValue, MaxNestedLevels: math.MaxUint16,
	}.DecMode()
)

func (cborCodec) Marshal(v any) ([]byte, error)      { return cborEncoder.Marshal(v) }
func (cborCodec) Unmarshal(data []byte, v any) error { return cborDecoder.Unmarshal(data, v) }

// encode writes v to an empty buffer.
func encode[T any](c Codec, buf *bytes.Buffer, v *T) (err error) {
	defer explain[T]("encoding", &err)
	if _, isDefault := c.(cborCodec); isDefault {
		err = cborEncoder.MarshalToBuffer(v, buf)
	} else {
		var data []byte
		data, err = c.Marshal(v)
		buf.Write(data)
	}
	if buf.Len() > maxValue {
		return fmt.Errorf("it takes %d bytes, and the most is %d", buf.Len(), maxValue)
	}
	return err
}

// recycle empties a buffer, and drops it if it has grown past a size.
func recycle(buf *bytes.Buffer, most int) {
	if buf.Reset(); buf.Cap() > most {
		*buf = bytes.Buffer{}
	}
}

func decode[T any](c Codec, data []byte, v *T) (err error) {
	defer explain[T]("decoding", &err)
	return c.Unmarshal(data, v)
}

// explain names the type in a codec's error or panic.
func explain[T any](doing string, err *error) {
	if v := recover(); v != nil {
		*err = &stage.PanicError{Value: v, Stack: debug.Stack()}
	}
	if *err != nil {
		*err = fmt.Errorf("wagglenats: %s a %v: %w", doing, reflect.TypeFor[T](), *err)
	}
}

// checkType refuses a type that the default codec would silently change.
func checkType[T any](c Codec) error {
	if _, isDefault := c.(cborCodec); !isDefault {
		return nil
	}
	t := reflect.TypeFor[T]()
	if part := lostPart(t, t.String(), map[reflect.Type]bool{}); part != "" {
		return fmt.Errorf("wagglenats: the default codec cannot carry %s; change it, tag it `cbor:\"-\"`, or set Config.Codec", part)
	}
	return nil
}

func lostPart(t reflect.Type, path string, seen map[reflect.Type]bool) string {
	switch reflect.New(t).Interface().(type) {
	case cbor.Marshaler, encoding.BinaryMarshaler, encoding.TextMarshaler:
		return ""
	}
	if seen[t] {
		return ""
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.Uintptr, reflect.UnsafePointer:
		return fmt.Sprintf("%s, of kind %v", path, t.Kind())
	case reflect.Map:
		if part := lostPart(t.Key(), "the keys of "+path, seen); part != "" {
			return part
		}
		fallthrough
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return lostPart(t.Elem(), path, seen)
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
				if part := lostPart(f.Type, path, seen); part != "" {
					return part
				}
			}
		}
	default:
	}
	return ""
}
