package wagglenats

import (
	"bytes"
	"fmt"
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
		MaxArrayElements: maxValue, MaxMapPairs: maxValue, MaxNestedLevels: maxDepth,
	}.DecMode()
)

func (cborCodec) Marshal(v any) ([]byte, error)      { return cborEncoder.Marshal(v) }
func (cborCodec) Unmarshal(data []byte, v any) error { return cborDecoder.Unmarshal(data, v) }

// encode writes v to an empty buffer.
func encode[T any](c Codec, buf *bytes.Buffer, v *T) (err error) {
	defer explain[T]("encoding", &err)
	if _, isDefault := c.(cborCodec); isDefault {
		if _, ok := recursive.Load((*T)(nil)); ok && isTooDeep(reflect.ValueOf(v), maxDepth) {
			return fmt.Errorf("it contains itself, or is more than %d levels deep", maxDepth)
		}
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
