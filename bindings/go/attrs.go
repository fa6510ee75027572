package tenon

// #include "bridge.h"
import "C"

import "unsafe"

// Attr returns an attribute's value: a string, int64, float32, bool, DataType, Shape or *Tensor, or
// a slice of one of those.
func (op *Operation) Attr(name string) (any, error) {
	return inspectNamed(op, name, func(cName *C.char) (value any, err error) {
		attr := attribute{op: op.c, name: cName}
		err = check(func(status *C.TF_Status) { attr.meta = C.TF_OperationGetAttrMetadata(op.c, cName, status) })
		if err != nil {
			return nil, err
		}
		err = check(func(status *C.TF_Status) {
			attr.status = status
			if attr.meta.is_list != 0 {
				value = attr.list()
			} else {
				value = attr.single()
			}
		})
		if err != nil {
			return nil, err
		}
		if value == nil {
			return nil, errorf(Unimplemented, "attribute %q is a function, which has no Go value", name)
		}
		return value, nil
	})
}

type attribute struct {
	op     *C.TF_Operation
	name   *C.char
	meta   C.TF_AttrMetadata
	status *C.TF_Status
}

func (a attribute) single() any {
	switch a.meta._type {
	case C.TF_ATTR_STRING:
		text := make([]byte, a.meta.total_size)
		C.TF_OperationGetAttrString(a.op, a.name, unsafe.Pointer(first(text)), C.size_t(len(text)), a.status)
		return string(text)
	case C.TF_ATTR_INT:
		var value C.int64_t
		C.TF_OperationGetAttrInt(a.op, a.name, &value, a.status)
		return int64(value)
	case C.TF_ATTR_FLOAT:
		var value C.float
		C.TF_OperationGetAttrFloat(a.op, a.name, &value, a.status)
		return float32(value)
	case C.TF_ATTR_BOOL:
		var value C.uchar
		C.TF_OperationGetAttrBool(a.op, a.name, &value, a.status)
		return value != 0
	case C.TF_ATTR_TYPE:
		var value C.TF_DataType
		C.TF_OperationGetAttrType(a.op, a.name, &value, a.status)
		return DataType(value)
	case C.TF_ATTR_SHAPE:
		if a.meta.total_size < 0 {
			return Shape{}
		}
		dims := make([]int64, a.meta.total_size)
		C.TF_OperationGetAttrShape(a.op, a.name, (*C.int64_t)(first(dims)), C.int(len(dims)), a.status)
		return Shape{dims}
	case C.TF_ATTR_TENSOR:
		var value *C.TF_Tensor
		C.TF_OperationGetAttrTensor(a.op, a.name, &value, a.status)
		return adoptIfAny(value)
	}
	return nil
}

func (a attribute) list() any {
	count := C.int(a.meta.list_size)
	switch a.meta._type {
	case C.TF_ATTR_STRING:
		return a.strings(count)
	case C.TF_ATTR_INT:
		values := make([]int64, count)
		C.TF_OperationGetAttrIntList(a.op, a.name, (*C.int64_t)(first(values)), count, a.status)
		return values
	case C.TF_ATTR_FLOAT:
		values := make([]float32, count)
		C.TF_OperationGetAttrFloatList(a.op, a.name, (*C.float)(first(values)), count, a.status)
		return values
	case C.TF_ATTR_BOOL:
		values := make([]bool, count)
		C.TF_OperationGetAttrBoolList(a.op, a.name, (*C.uchar)(unsafe.Pointer(first(values))), count, a.status)
		return values
	case C.TF_ATTR_TYPE:
		values := make([]DataType, count)
		C.TF_OperationGetAttrTypeList(a.op, a.name, (*C.TF_DataType)(first(values)), count, a.status)
		return values
	case C.TF_ATTR_SHAPE:
		return a.shapes(count)
	case C.TF_ATTR_TENSOR:
		natives := make([]*C.TF_Tensor, count)
		C.TF_OperationGetAttrTensorList(a.op, a.name, first(natives), count, a.status)
		values := make([]*Tensor, count)
		for i, native := range natives {
			values[i] = adoptIfAny(native)
		}
		return values
	}
	return nil
}

// The storage here and in shapes is C's, since C writes pointers to it.
func (a attribute) strings(count C.int) []string {
	size := C.size_t(a.meta.total_size)
	storage := C.malloc(size + 1)
	defer C.free(storage)
	starts, sizes := make([]unsafe.Pointer, count), make([]C.size_t, count)
	C.TF_OperationGetAttrStringList(a.op, a.name, first(starts), first(sizes), count, storage, size, a.status)
	values := make([]string, count)
	for i := range values {
		values[i] = string(unsafe.Slice((*byte)(starts[i]), sizes[i]))
	}
	return values
}

func (a attribute) shapes(count C.int) []Shape {
	storage := C.malloc(C.size_t(a.meta.total_size+1) * C.sizeof_int64_t)
	defer C.free(storage)
	starts, ranks := make([]*C.int64_t, count), make([]C.int, count)
	C.TF_OperationGetAttrShapeList(a.op, a.name, first(starts), first(ranks), count, (*C.int64_t)(storage), C.int(a.meta.total_size), a.status)
	values := make([]Shape, count)
	for i := range values {
		values[i] = shapeFromC(starts[i], ranks[i])
	}
	return values
}

func shapeFromC(dims *C.int64_t, rank C.int) Shape {
	if rank < 0 {
		return Shape{}
	}
	return MakeShape(unsafe.Slice((*int64)(dims), rank)...)
}

func adoptIfAny(native *C.TF_Tensor) *Tensor {
	if native == nil {
		return nil
	}
	described := C.Describe(native)
	return adopt(&described)
}
