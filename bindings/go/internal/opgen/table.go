package main

// #cgo pkg-config: tenon
// #include "tenon/graph.h"
import "C"

import (
	"fmt"
	"sort"
	"strconv"
	"strings"
	"unsafe"

	tf "tenon"
)

type opInfo struct {
	name            string
	inputs, outputs []argument
	// Those that follow from the inputs are in neither.
	required, optional []attribute
}

type argument struct {
	name   string
	isList bool
}

type attribute struct {
	name, goType string
	notes        string // Sentences on its default and on what it allows.
}

var goTypes = map[C.TF_AttrType]string{
	C.TF_ATTR_STRING: "string",
	C.TF_ATTR_INT:    "int64",
	C.TF_ATTR_FLOAT:  "float32",
	C.TF_ATTR_BOOL:   "bool",
	C.TF_ATTR_TYPE:   "tf.DataType",
	C.TF_ATTR_SHAPE:  "tf.Shape",
	C.TF_ATTR_TENSOR: "*tf.Tensor",
	C.TF_ATTR_FUNC:   "*tf.Function",
}

// readTable returns the library's ops in order of name.
func readTable() []opInfo {
	names := C.TN_OpNames()
	defer C.TN_DeleteStrings(names)
	ops := make([]opInfo, C.TN_StringsCount(names))
	for i := range ops {
		ops[i] = readOp(C.TN_FindOp(C.TN_StringsAt(names, C.int(i))))
	}
	return ops
}

func readOp(native *C.TN_OpInfo) opInfo {
	inputs, outputs := unsafe.Slice(native.inputs, native.num_inputs), unsafe.Slice(native.outputs, native.num_outputs)
	op := opInfo{name: C.GoString(native.name), inputs: readArguments(inputs), outputs: readArguments(outputs)}
	inferred := map[string]bool{}
	for _, input := range inputs {
		for _, name := range []*C.char{input.type_attr, input.number_attr, input.type_list_attr} {
			inferred[C.GoString(name)] = true
		}
	}
	for _, attr := range unsafe.Slice(native.attrs, native.num_attrs) {
		read := attribute{name: C.GoString(attr.name), goType: goTypes[attr._type], notes: notesOn(attr)}
		if attr.is_list {
			read.goType = "[]" + read.goType
		}
		switch {
		case inferred[read.name]:
		case bool(attr.has_default):
			op.optional = append(op.optional, read)
		default:
			op.required = append(op.required, read)
		}
	}
	if op.name == "ExtractImagePatches" { // TensorFlow's package takes the window's size first.
		sort.SliceStable(op.required, func(i, j int) bool { return op.required[i].name == "ksizes" })
	}
	return op
}

func readArguments(natives []C.TN_OpArg) (arguments []argument) {
	for _, native := range natives {
		arguments = append(arguments, argument{C.GoString(native.name), *native.number_attr != 0 || *native.type_list_attr != 0})
	}
	return arguments
}

func notesOn(attr C.TN_OpAttr) (notes string) {
	if attr._type == C.TF_ATTR_STRING && attr.allowed.count > 0 {
		notes = " One of " + describe(attr._type, attr.allowed) + "."
	}
	text := describe(attr._type, attr.default_value)
	if attr.is_list {
		text = "[" + text + "]"
	}
	if attr.has_default && text != "" {
		notes += " The default is " + text + "."
	}
	return notes
}

// describe leaves tensors out.
func describe(kind C.TF_AttrType, values C.TN_AttrValues) string {
	var texts []string
	for i, count := 0, values.count; i < int(count); i++ {
		switch kind {
		case C.TF_ATTR_INT:
			texts = append(texts, fmt.Sprint(unsafe.Slice(values.ints, count)[i]))
		case C.TF_ATTR_BOOL:
			texts = append(texts, fmt.Sprint(unsafe.Slice(values.ints, count)[i] != 0))
		case C.TF_ATTR_TYPE:
			texts = append(texts, tf.DataType(unsafe.Slice(values.ints, count)[i]).String())
		case C.TF_ATTR_FLOAT:
			texts = append(texts, fmt.Sprint(unsafe.Slice(values.floats, count)[i]))
		case C.TF_ATTR_STRING, C.TF_ATTR_FUNC:
			view := unsafe.Slice(values.strings, count)[i]
			texts = append(texts, strconv.Quote(C.GoStringN(view.data, C.int(view.len))))
		case C.TF_ATTR_SHAPE:
			if shape := unsafe.Slice(values.shapes, count)[i]; shape.num_dims < 0 {
				texts = append(texts, "unknown")
			} else {
				texts = append(texts, tf.MakeShape(unsafe.Slice((*int64)(shape.dims), shape.num_dims)...).String())
			}
		}
	}
	return strings.Join(texts, ", ")
}
