package tenon

// Between nested Go slices and the flat elements of a tensor.

import (
	"reflect"
	"unsafe"
)

func isList(kind reflect.Kind) bool { return kind == reflect.Slice || kind == reflect.Array }

// layoutOf reads a shape from the first item at each depth.
func layoutOf(value reflect.Value) (DataType, []int64, error) {
	if !value.IsValid() {
		return 0, nil, errorf(InvalidArgument, "cannot make a tensor from nil")
	}
	var shape []int64
	typ := value.Type()
	for ; isList(typ.Kind()) && len(shape) <= maxRank; typ = typ.Elem() {
		switch {
		case value.IsValid() && value.Len() > 0:
			shape = append(shape, int64(value.Len()))
			value = value.Index(0)
		case typ.Kind() == reflect.Array: // Even inside an empty list, its type has a length.
			shape = append(shape, int64(typ.Len()))
			value = reflect.Value{}
		default:
			shape = append(shape, 0)
			value = reflect.Value{}
		}
	}
	dtype, ok := dataTypeOfKind[typ.Kind()]
	if !ok {
		return 0, nil, errorf(InvalidArgument,
			"cannot make a tensor of %v; use bool, string or a number of fixed size, such as int64", typ)
	}
	return dtype, shape, nil
}

func checkEven(value reflect.Value, shape []int64) error {
	if len(shape) == 0 {
		return nil
	}
	if int64(value.Len()) != shape[0] {
		return errorf(InvalidArgument, "the slices are ragged: one has %d items where the first has %d",
			value.Len(), shape[0])
	}
	for i := 0; len(shape) > 1 && i < value.Len(); i++ {
		if err := checkEven(value.Index(i), shape[1:]); err != nil {
			return err
		}
	}
	return nil
}

// bytesOf returns the memory of a slice whose items hold no pointers.
func bytesOf(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}

// isContiguous reports whether all the numbers of a value lie inside it.
func isContiguous(typ reflect.Type) bool {
	for typ.Kind() == reflect.Array {
		typ = typ.Elem()
	}
	return typ.Kind() != reflect.Slice
}

// copyNumbers writes value's numbers at the start of to, and returns the rest of to.
func copyNumbers(to []byte, value reflect.Value) []byte {
	typ := value.Type()
	switch {
	case isContiguous(typ): // Its address is not ours to take, so it goes through a slice.
		return copyNumbers(to, reflect.Append(reflect.Zero(reflect.SliceOf(typ)), value))
	case typ.Kind() == reflect.Slice && isContiguous(typ.Elem()):
		return to[copy(to, bytesOf(value)):]
	}
	for i := 0; i < value.Len(); i++ {
		to = copyNumbers(to, value.Index(i))
	}
	return to
}

func eachLeaf(value reflect.Value, visit func(reflect.Value)) {
	if !isList(value.Kind()) {
		visit(value)
		return
	}
	for i := 0; i < value.Len(); i++ {
		eachLeaf(value.Index(i), visit)
	}
}

// nest cuts a flat slice into nested ones, which share its memory but cannot grow into each other.
func nest(items reflect.Value, shape []int64) reflect.Value {
	if len(shape) == 0 {
		return items.Index(0)
	}
	for axis := len(shape) - 1; axis > 0; axis-- {
		count, length := int(elementCount(shape[:axis])), int(shape[axis])
		rows := reflect.MakeSlice(reflect.SliceOf(items.Type()), count, count)
		for i := 0; i < count; i++ {
			rows.Index(i).Set(items.Slice3(i*length, (i+1)*length, (i+1)*length))
		}
		items = rows
	}
	return items
}
