package tenon

// Between flat Go slices and tensors, without reflection.

import (
	"runtime"
	"unsafe"
)

// Plain is an element that lies in a tensor just as it does in a Go slice.
type Plain interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | complex64 | complex128
}

// Element is a Go type that a tensor can hold.
type Element interface{ Plain | string }

// DataTypeOf returns the type of a tensor of T.
func DataTypeOf[T Element]() DataType {
	switch any((*T)(nil)).(type) {
	case *bool:
		return Bool
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	case *float32:
		return Float
	case *float64:
		return Double
	case *complex64:
		return Complex64
	case *complex128:
		return Complex128
	}
	return String
}

// FromSlice copies values, in row-major order, into a new tensor. Without a shape it is a vector.
func FromSlice[T Element](values []T, shape ...int64) (*Tensor, error) {
	if len(shape) == 0 {
		shape = []int64{int64(len(values))}
	}
	return fromFlat(values, shape)
}

// Scalar returns a new tensor with no dimensions.
func Scalar[T Element](value T) (*Tensor, error) { return fromFlat([]T{value}, nil) }

func fromFlat[T Element](values []T, shape []int64) (*Tensor, error) {
	if elementCount(shape) != int64(len(values)) {
		return nil, errorf(InvalidArgument, "%d values do not fill the shape %v", len(values), shape)
	}
	tensor, err := allocate(DataTypeOf[T](), shape)
	if err != nil {
		return nil, err
	}
	if texts, ok := any(&values).(*[]string); ok {
		return tensor.withStrings(*texts)
	}
	copy(elementsOf[T](tensor), values)
	return tensor, nil
}

// Zeros returns a new tensor of zeros or empty strings, such as one to fill through View.
func Zeros(dataType DataType, shape ...int64) (*Tensor, error) {
	if dataType.zero() == nil {
		return nil, errorf(InvalidArgument, "only an op can make a tensor of %v", dataType)
	}
	tensor, err := allocate(dataType, shape)
	if err == nil && dataType != String {
		emptied(tensor.data)
	}
	return tensor, err
}

// ToSlice returns a copy of the elements, in row-major order. T is the element of what Value gives,
// so uint16 for Half.
func ToSlice[T Element](t *Tensor) ([]T, error) {
	if err := acquireAs[T](t); err != nil {
		return nil, err
	}
	defer t.release()
	if t.dtype == String {
		return any(t.readStrings()).([]T), nil
	}
	return append([]T{}, elementsOf[T](t)...), nil
}

// View returns the tensor's own elements, in row-major order, to read or to write. T is as for
// ToSlice. Do not write while a run is reading the tensor.
//
// The slice must not be used after Close. The collector cannot tell that the slice needs the tensor,
// so from now on it leaves the tensor alone, and only Close frees it.
func View[T Plain](t *Tensor) ([]T, error) {
	if err := acquireAs[T](t); err != nil {
		return nil, err
	}
	defer t.release()
	runtime.SetFinalizer(t, nil)
	return elementsOf[T](t), nil
}

func acquireAs[T Element](t *Tensor) error {
	if t == nil {
		return errorf(InvalidArgument, "the tensor is nil")
	}
	if !t.acquire() {
		return errClosed("tensor")
	}
	if _, ok := t.dtype.zero().(T); !ok {
		t.release()
		return errorf(InvalidArgument, "the tensor holds %v, not %v", t.dtype, DataTypeOf[T]())
	}
	return nil
}

// elementsOf is not for strings.
func elementsOf[T Element](t *Tensor) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(first(t.data))), len(t.data)/int(unsafe.Sizeof(element)))
}
