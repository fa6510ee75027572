package tenon

// Attribute values as serialised AttrValue messages, which both graphs and eager ops accept.

import (
	"encoding/binary"
	"math"
)

// The fields of AttrValue. Those of its list have the same numbers, apart from functions.
const (
	listField         = 1
	stringField       = 2
	intField          = 3
	floatField        = 4
	boolField         = 5
	typeField         = 6
	shapeField        = 7
	functionListField = 9
	functionField     = 10
)

type message []byte

func (m message) varint(field int, value int64) message {
	return binary.AppendUvarint(append(m, byte(field<<3)), uint64(value))
}

func (m message) bytes(field int, value []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|2)), uint64(len(value))), value...)
}

func (m message) string(value string) message     { return m.bytes(stringField, []byte(value)) }
func (m message) int64(value int64) message       { return m.varint(intField, value) }
func (m message) int(value int) message           { return m.varint(intField, int64(value)) }
func (m message) dataType(value DataType) message { return m.varint(typeField, int64(value)) }

func (m message) float(value float32) message {
	return binary.LittleEndian.AppendUint32(append(m, floatField<<3|5), math.Float32bits(value))
}

func (m message) bool(value bool) message {
	if value {
		return m.varint(boolField, 1)
	}
	return m.varint(boolField, 0)
}

func (m message) shape(value Shape) message {
	const dimField, unknownRankField, sizeField = 2, 3, 1
	var shape message
	if value.dims == nil {
		shape = shape.varint(unknownRankField, 1)
	}
	for _, size := range value.dims {
		shape = shape.bytes(dimField, message{}.varint(sizeField, size))
	}
	return m.bytes(shapeField, shape)
}

func (m message) function(field int, value *Function) message {
	const nameField = 1
	return m.bytes(field, message{}.bytes(nameField, []byte(value.Name())))
}

func listOf[T any](values []T, add func(message, T) message) message {
	var list message
	for _, value := range values {
		list = add(list, value)
	}
	return message{}.bytes(listField, list)
}

// encodeAttr also returns the functions that the value names. It does not take tensors.
func encodeAttr(name string, value any) (encoded message, functions []*Function, err error) {
	switch value := value.(type) {
	case string:
		encoded = encoded.string(value)
	case []string:
		encoded = listOf(value, message.string)
	case int64:
		encoded = encoded.int64(value)
	case []int64:
		encoded = listOf(value, message.int64)
	case int:
		encoded = encoded.int(value)
	case []int:
		encoded = listOf(value, message.int)
	case float32:
		encoded = encoded.float(value)
	case []float32:
		encoded = listOf(value, message.float)
	case bool:
		encoded = encoded.bool(value)
	case []bool:
		encoded = listOf(value, message.bool)
	case DataType:
		encoded = encoded.dataType(value)
	case []DataType:
		encoded = listOf(value, message.dataType)
	case Shape:
		encoded = encoded.shape(value)
	case []Shape:
		encoded = listOf(value, message.shape)
	case *Function:
		encoded, functions = encoded.function(functionField, value), []*Function{value}
	case []*Function:
		encoded = listOf(value, func(m message, f *Function) message { return m.function(functionListField, f) })
		functions = value
	default:
		err = errorf(InvalidArgument, "attribute %q cannot be a %T; see OpSpec.Attrs for the types", name, value)
	}
	return encoded, functions, err
}
