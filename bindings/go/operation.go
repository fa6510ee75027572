package tenon

// #include "bridge.h"
import "C"

// Operation is a node of a graph.
type Operation struct {
	c     *C.TF_Operation
	graph *Graph
}

// Output is one of the tensors that an operation computes.
type Output struct {
	Op    *Operation
	Index int
}

// Consumer is one of the inputs of an operation.
type Consumer struct {
	Op    *Operation
	Index int
}

// inspect returns what read does, or a zero value if op is nil or its graph is closed.
func inspect[T any](op *Operation, read func() T) (result T) {
	if op == nil || op.graph == nil || !op.graph.acquire() {
		return result
	}
	defer op.graph.release()
	return read()
}

// inspectNamed is inspect for a C function that takes a name and may fail.
func inspectNamed[T any](op *Operation, name string, read func(*C.char) (T, error)) (result T, err error) {
	var texts cStrings
	defer texts.free()
	err = errClosed("operation's graph")
	result = inspect(op, func() T {
		result, err = read(texts.add(name))
		return result
	})
	return result, err
}

// Name returns the operation's name, which is unique in its graph.
func (op *Operation) Name() string {
	return inspect(op, func() string { return C.GoString(C.TF_OperationName(op.c)) })
}

// Type returns the name of the op that it applies, such as "MatMul".
func (op *Operation) Type() string {
	return inspect(op, func() string { return C.GoString(C.TF_OperationOpType(op.c)) })
}

// Device returns the device that the graph asks for, or "".
func (op *Operation) Device() string {
	return inspect(op, func() string { return C.GoString(C.TF_OperationDevice(op.c)) })
}

// NumInputs returns the number of tensors that the operation reads.
func (op *Operation) NumInputs() int {
	return inspect(op, func() int { return int(C.TF_OperationNumInputs(op.c)) })
}

// NumOutputs returns the number of tensors that the operation computes.
func (op *Operation) NumOutputs() int {
	return inspect(op, func() int { return int(C.TF_OperationNumOutputs(op.c)) })
}

// OutputListSize returns the number of tensors in the op's output argument of that name.
func (op *Operation) OutputListSize(output string) (int, error) {
	return inspectNamed(op, output, func(name *C.char) (size int, err error) {
		err = check(func(status *C.TF_Status) { size = int(C.TF_OperationOutputListLength(op.c, name, status)) })
		return size, err
	})
}

// Output returns the operation's output i.
func (op *Operation) Output(i int) Output { return Output{op, i} }

// cIndex maps an index that C's int cannot hold to one that is just as far out of range.
func cIndex(index int) C.int {
	if int(C.int(index)) != index {
		return -2 // -1 means a control edge.
	}
	return C.int(index)
}

func (o Output) c() C.TF_Output { return C.TF_Output{oper: o.Op.c, index: cIndex(o.Index)} }

// DataType returns the type of the tensor's elements.
func (o Output) DataType() DataType {
	return inspect(o.Op, func() DataType { return DataType(C.TF_OperationOutputType(o.c())) })
}

// Shape returns what the graph knows of the tensor's shape before it runs.
func (o Output) Shape() Shape {
	return inspect(o.Op, func() Shape {
		graph := o.Op.graph.c
		rank := C.TF_GraphGetTensorNumDims(graph, o.c(), nil)
		if rank < 0 {
			return Shape{}
		}
		dims := make([]int64, rank)
		C.TF_GraphGetTensorShape(graph, o.c(), (*C.int64_t)(first(dims)), rank, nil)
		return Shape{dims}
	})
}

// Consumers returns the inputs that read the tensor.
func (o Output) Consumers() []Consumer {
	return inspect(o.Op, func() []Consumer {
		inputs := make([]C.TF_Input, C.TF_OperationOutputNumConsumers(o.c()))
		C.TF_OperationOutputConsumers(o.c(), first(inputs), C.int(len(inputs)))
		var consumers []Consumer
		for _, input := range inputs {
			consumers = append(consumers, Consumer{o.Op.graph.wrap(input.oper), int(input.index)})
		}
		return consumers
	})
}

func (c Consumer) c() C.TF_Input { return C.TF_Input{oper: c.Op.c, index: cIndex(c.Index)} }

// DataType returns the type of the elements that the input takes.
func (c Consumer) DataType() DataType {
	return inspect(c.Op, func() DataType { return DataType(C.TF_OperationInputType(c.c())) })
}

// Producer returns the output that the input reads.
func (c Consumer) Producer() Output {
	return inspect(c.Op, func() Output {
		output := C.TF_OperationInput(c.c())
		return Output{c.Op.graph.wrap(output.oper), int(output.index)}
	})
}
