package tenon

// #include "bridge.h"
import "C"

import "unsafe"

// Input is one argument of an operation: an Output, or an OutputList where the op takes a list.
type Input interface{ isInput() }

// OutputList is the tensors of a list argument.
type OutputList []Output

func (Output) isInput()     {}
func (OutputList) isInput() {}

// OpSpec describes an operation for Graph.AddOperation. Package op has a function for each type.
type OpSpec struct {
	// Type names the op, such as "MatMul", or one of the graph's functions.
	Type string
	// Name must be new to the graph. The default is Type.
	Name string
	// Input has an item for each of the op's arguments.
	Input []Input
	// Attrs holds values of the types string, int64, int, float32, bool, DataType, Shape, *Tensor
	// and *Function, or slices of them. Those that follow from the inputs may be left out.
	Attrs map[string]any
	// ControlDependencies run before the operation does.
	ControlDependencies []*Operation
	// Device may be empty.
	Device string
}

// AddOperation checks an operation's inputs, attributes and shapes, and adds it.
func (g *Graph) AddOperation(args OpSpec) (*Operation, error) {
	if !g.acquire() {
		return nil, errClosed("graph")
	}
	defer g.release()
	if args.Name == "" {
		args.Name = args.Type
	}
	var texts cStrings
	defer texts.free()
	description := C.TF_NewOperation(g.c, texts.add(args.Type), texts.add(args.Name))
	if err := g.describe(description, args, &texts); err != nil {
		C.TN_AbortOperation(description)
		return nil, err
	}
	var added *C.TF_Operation
	err := check(func(status *C.TF_Status) { added = C.TF_FinishOperation(description, status) })
	return g.wrap(added), err
}

func (g *Graph) describe(description *C.TF_OperationDescription, args OpSpec, texts *cStrings) error {
	what := "an input of " + args.Name
	for _, input := range args.Input {
		switch input := input.(type) {
		case Output:
			if err := g.requireOwn(input.Op, what); err != nil {
				return err
			}
			C.TF_AddInput(description, input.c())
		case OutputList:
			list, err := g.nativeOutputs(input, what)
			if err != nil {
				return err
			}
			C.TF_AddInputList(description, first(list), C.int(len(list)))
		default:
			return errorf(InvalidArgument, "%s is a %T, not an Output or an OutputList", what, input)
		}
	}
	controls, err := g.nativeOperations(args.ControlDependencies, "a control dependency of "+args.Name)
	if err != nil {
		return err
	}
	for _, control := range controls {
		C.TF_AddControlInput(description, control)
	}
	for name, value := range args.Attrs {
		if err := g.setAttr(description, name, texts.add(name), value); err != nil {
			return err
		}
	}
	C.TF_SetDevice(description, texts.add(args.Device))
	return nil
}

func (g *Graph) setAttr(description *C.TF_OperationDescription, name string, cName *C.char, value any) error {
	var open held
	defer open.release()
	switch value := value.(type) {
	case *Tensor:
		if err := open.tensor(value, name); err != nil {
			return err
		}
		return check(func(status *C.TF_Status) { C.TF_SetAttrTensor(description, cName, value.c, status) })
	case []*Tensor:
		natives := make([]*C.TF_Tensor, len(value))
		for i, tensor := range value {
			if err := open.tensor(tensor, name); err != nil {
				return err
			}
			natives[i] = tensor.c
		}
		return check(func(status *C.TF_Status) {
			C.TF_SetAttrTensorList(description, cName, first(natives), C.int(len(natives)), status)
		})
	}
	encoded, functions, err := encodeAttr(name, value)
	if err != nil {
		return err
	}
	for _, function := range functions {
		if err := g.AddFunction(function); err != nil {
			return err
		}
	}
	return check(func(status *C.TF_Status) {
		C.TF_SetAttrValueProto(description, cName, unsafe.Pointer(first(encoded)), C.size_t(len(encoded)), status)
	})
}

// AddGradients adds operations for the derivatives of the sum of y with respect to each of x, and
// returns them. dx has a weight for each of y, or is empty for ones. The new names start with prefix,
// which must be new to the graph; "" chooses "gradients", "gradients_1" and so on.
func (g *Graph) AddGradients(prefix string, y []Output, x []Output, dx []Output) ([]Output, error) {
	if !g.acquire() {
		return nil, errClosed("graph")
	}
	defer g.release()
	if len(dx) != 0 && len(dx) != len(y) {
		return nil, errorf(InvalidArgument, "y has %d tensors, but dx has %d", len(y), len(dx))
	}
	all, err := g.nativeOutputs(append(append(append([]Output{}, y...), x...), dx...), "a tensor to differentiate")
	if err != nil {
		return nil, err
	}
	var texts cStrings
	defer texts.free()
	var cPrefix *C.char
	if prefix != "" {
		cPrefix = texts.add(prefix)
	}
	ys, xs, dxs := all[:len(y)], all[len(y):len(y)+len(x)], all[len(y)+len(x):]
	natives := make([]C.TF_Output, len(x))
	err = check(func(status *C.TF_Status) {
		C.TF_AddGradientsWithPrefix(g.c, cPrefix, first(ys), C.int(len(ys)), first(xs), C.int(len(xs)), first(dxs), status, first(natives))
	})
	if err != nil {
		return nil, err
	}
	gradients := make([]Output, len(x))
	for i, native := range natives {
		gradients[i] = Output{g.wrap(native.oper), int(native.index)}
	}
	return gradients, nil
}
