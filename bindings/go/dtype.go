package tenon

// #include "bridge.h"
import "C"

import "reflect"

// DataType is the type of a tensor's elements.
type DataType C.TF_DataType

// The types of tensor elements.
const (
	Float        DataType = C.TF_FLOAT
	Double       DataType = C.TF_DOUBLE
	Int32        DataType = C.TF_INT32
	Uint32       DataType = C.TF_UINT32
	Uint8        DataType = C.TF_UINT8
	Int16        DataType = C.TF_INT16
	Int8         DataType = C.TF_INT8
	String       DataType = C.TF_STRING
	Complex64    DataType = C.TF_COMPLEX64
	Complex      DataType = C.TF_COMPLEX
	Int64        DataType = C.TF_INT64
	Uint64       DataType = C.TF_UINT64
	Bool         DataType = C.TF_BOOL
	Qint8        DataType = C.TF_QINT8
	Quint8       DataType = C.TF_QUINT8
	Qint32       DataType = C.TF_QINT32
	Bfloat16     DataType = C.TF_BFLOAT16
	Qint16       DataType = C.TF_QINT16
	Quint16      DataType = C.TF_QUINT16
	Uint16       DataType = C.TF_UINT16
	Complex128   DataType = C.TF_COMPLEX128
	Half         DataType = C.TF_HALF
	Resource     DataType = C.TF_RESOURCE
	Variant      DataType = C.TF_VARIANT
	Float8e5m2   DataType = C.TF_FLOAT8_E5M2
	Float8e4m3fn DataType = C.TF_FLOAT8_E4M3FN
	Int4         DataType = C.TF_INT4
	Uint4        DataType = C.TF_UINT4
)

// String returns a name such as "float32".
func (t DataType) String() string { return C.GoString(C.TN_DataTypeName(C.TF_DataType(t))) }

// TypeOf returns the Go type that Tensor.Value gives for a tensor of this type and rank, or nil if
// there is none.
func TypeOf(dt DataType, shape []int64) reflect.Type {
	typ := dt.elementType()
	for i := 0; typ != nil && i < len(shape); i++ {
		typ = reflect.SliceOf(typ)
	}
	return typ
}

var dataTypeOfKind = map[reflect.Kind]DataType{
	reflect.Bool:       Bool,
	reflect.Int8:       Int8,
	reflect.Int16:      Int16,
	reflect.Int32:      Int32,
	reflect.Int64:      Int64,
	reflect.Uint8:      Uint8,
	reflect.Uint16:     Uint16,
	reflect.Uint32:     Uint32,
	reflect.Uint64:     Uint64,
	reflect.Float32:    Float,
	reflect.Float64:    Double,
	reflect.Complex64:  Complex64,
	reflect.Complex128: Complex128,
	reflect.String:     String,
}

// elementType returns the Go type with the layout of t's elements, or nil if there is none.
func (t DataType) elementType() reflect.Type { return reflect.TypeOf(t.zero()) }

// zero returns a value of that type, or nil.
func (t DataType) zero() (zero any) {
	switch t {
	case Bool:
		zero = false
	case Int8, Qint8, Int4:
		zero = int8(0)
	case Int16, Qint16:
		zero = int16(0)
	case Int32, Qint32:
		zero = int32(0)
	case Int64:
		zero = int64(0)
	case Uint8, Quint8, Uint4, Float8e5m2, Float8e4m3fn:
		zero = uint8(0)
	case Uint16, Quint16, Half, Bfloat16:
		zero = uint16(0)
	case Uint32:
		zero = uint32(0)
	case Uint64:
		zero = uint64(0)
	case Float:
		zero = float32(0)
	case Double:
		zero = float64(0)
	case Complex64:
		zero = complex64(0)
	case Complex128:
		zero = complex128(0)
	case String:
		zero = ""
	}
	return zero
}
